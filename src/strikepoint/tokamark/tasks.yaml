# TokaMark, arXiv:2602.10132. Times are in seconds. A signal's shape is that of one prepared sample.
signals:
  magnetics-flux_loop_flux: {step: 0.0002, shape: [15], group: flux_loops, fillable: true}
  magnetics-b_field_pol_probe_ccbv_field: {step: 0.0002, shape: [40], group: pickup_coils, fillable: true}
  magnetics-b_field_pol_probe_obr_field: {step: 0.0002, shape: [18], group: pickup_coils, fillable: true}
  magnetics-b_field_pol_probe_obv_field: {step: 0.0002, shape: [18], group: pickup_coils, fillable: true}
  magnetics-b_field_tor_probe_saddle_voltage: {step: 0.00002, shape: [12], group: saddle_coils, fillable: true}
  magnetics-b_field_tor_probe_cc_field: {step: 0.001024, shape: [3, 256], group: mirnov, preparation: spectra}
  magnetics-b_field_pol_probe_omv_voltage: {step: 0.001024, shape: [3, 256], group: mirnov, preparation: spectra}
  pf_active-coil_current: {step: 0.00025, shape: [10], group: active_coils}
  pf_active-solenoid_current: {step: 0.00025, group: active_coils}
  pf_active-coil_voltage: {step: 0.00025, shape: [4]}
  pulse_schedule-i_plasma: {step: 0.00025}
  pulse_schedule-n_e_line: {step: 0.00025}
  summary-ip: {step: 0.00025, group: plasma_current}
  summary-power_nbi: {step: 0.00025}
  interferometer-n_e_line: {step: 0.00025, group: kinetics}
  gas_injection-total_injected: {step: 0.00025}
  spectrometer_visible-filter_spectrometer_dalpha_voltage: {step: 0.00002, shape: [3], group: kinetics}
  soft_x_rays-horizontal_cam_lower: {step: 0.00002, shape: [18], group: soft_x_ray}
  soft_x_rays-horizontal_cam_upper: {step: 0.00002, shape: [18], group: soft_x_ray}
  thomson_scattering-t_e: {step: 0.005, shape: [120], group: kinetics, fillable: true}
  thomson_scattering-n_e: {step: 0.005, shape: [120], group: kinetics, fillable: true}
  equilibrium-psi: {step: 0.005, shape: [65, 65]}
  equilibrium-lcfs_r: {step: 0.005, shape: [170], preparation: boundary}
  equilibrium-lcfs_z: {step: 0.005, shape: [170], preparation: boundary}
  equilibrium-x_point_r: {step: 0.005, shape: [2], preparation: x_point}
  equilibrium-x_point_z: {step: 0.005, shape: [2], preparation: x_point}
  equilibrium-elongation: {step: 0.005}
  equilibrium-elongation_axis: {step: 0.005}
  equilibrium-triangularity_upper: {step: 0.005}
  equilibrium-triangularity_lower: {step: 0.005}
  equilibrium-minor_radius: {step: 0.005}
  equilibrium-magnetic_axis_r: {step: 0.005}
  equilibrium-magnetic_axis_z: {step: 0.005}
  equilibrium-q95: {step: 0.005}
  equilibrium-beta_tor: {step: 0.005}
  equilibrium-beta_pol: {step: 0.005}
  equilibrium-beta_normal: {step: 0.005}
  equilibrium-bvac_rmag: {step: 0.005}
  equilibrium-bphi_rmag: {step: 0.005}

# Lists may nest, and are read flat.
sets:
  - &currents [pf_active-coil_current, pf_active-solenoid_current, summary-ip]
  - &magnetics
    - magnetics-flux_loop_flux
    - magnetics-b_field_pol_probe_ccbv_field
    - magnetics-b_field_pol_probe_obr_field
    - magnetics-b_field_pol_probe_obv_field
    - magnetics-b_field_tor_probe_saddle_voltage
    - *currents
  - &thomson [thomson_scattering-t_e, thomson_scattering-n_e]
  - &soft_x_rays [soft_x_rays-horizontal_cam_lower, soft_x_rays-horizontal_cam_upper]
  - &light [spectrometer_visible-filter_spectrometer_dalpha_voltage, *soft_x_rays]
  - &mirnov [magnetics-b_field_tor_probe_cc_field, magnetics-b_field_pol_probe_omv_voltage]
  - &diagnostics [*magnetics, interferometer-n_e_line, *light, *mirnov]
  - &betas [equilibrium-beta_tor, equilibrium-beta_pol, equilibrium-beta_normal]
  - &equilibrium
    - [equilibrium-elongation, equilibrium-elongation_axis, equilibrium-minor_radius, equilibrium-q95]
    - [equilibrium-triangularity_upper, equilibrium-triangularity_lower, equilibrium-x_point_r, equilibrium-x_point_z]
    - [equilibrium-magnetic_axis_r, equilibrium-magnetic_axis_z, equilibrium-bvac_rmag, equilibrium-bphi_rmag]
    - *betas
  - &boundary [equilibrium-lcfs_r, equilibrium-lcfs_z]
  - &requests [pulse_schedule-i_plasma, pulse_schedule-n_e_line, summary-power_nbi, gas_injection-total_injected]

tasks:
  1-1: &reconstruction {inputs: *magnetics, outputs: *equilibrium, history: 0.005, horizon: 0.005, delay: -0.005}
  1-2: {<<: *reconstruction, outputs: *boundary}
  1-3: {<<: *reconstruction, outputs: [equilibrium-psi]}
  2-1: &dynamics
    inputs: *magnetics
    actuators: [pf_active-coil_voltage, summary-power_nbi]
    outputs: [*currents, *equilibrium]
    history: 0.005
    horizon: 0.025
  2-2: {<<: *dynamics, outputs: *boundary}
  2-3: {<<: *dynamics, outputs: [equilibrium-psi]}
  3-1: &profiles {inputs: *thomson, actuators: *requests, outputs: *thomson, history: 0.005, horizon: 0.05}
  3-2: {<<: *profiles, inputs: [*thomson, *light], outputs: *light}
  3-3:
    inputs: [*magnetics, interferometer-n_e_line]
    actuators: *requests
    outputs: [*thomson, *betas]
    history: 0.15
    whole_past: true
    horizon: 0.005
  4-1: &activity
    {inputs: *diagnostics, actuators: *requests, outputs: *soft_x_rays, history: 0.15, whole_past: true, horizon: 0.1}
  4-2: {<<: *activity, inputs: [*diagnostics, *thomson]}
  4-3: {<<: *activity, outputs: [equilibrium-magnetic_axis_z]}
  4-4: {<<: *activity, outputs: [summary-ip]}
  4-5: {<<: *activity, outputs: *mirnov}

# NRMSE by task, in the order of `models`. TokaMind is arXiv:2602.15084, and GenToka arXiv:2611.08153.
splits:
  random:
    sha256: d8e63b3bfba50f9292ed307e2afa0eb0ec2dfac861ceaa649c114999a9b8ef60
    statistics: {summary-ip: {mean: 352977.587, std: 301642.025}}
    models: [mean, persistence, CNN, LSTM, TokaMind, GenToka]
    nrmse:
      1-1: [0.757, null, 0.209, 0.222, 0.150, 0.094]
      1-2: [0.998, null, 0.047, 0.051, 0.043, 0.041]
      1-3: [0.927, null, 0.148, 0.159, 0.122, 0.116]
      2-1: [0.817, null, 0.275, 0.220, 0.181, 0.088]
      2-2: [0.991, null, 0.066, 0.057, 0.043, 0.037]
      2-3: [0.923, null, 0.136, 0.126, 0.092, 0.083]
      3-1: [0.984, 0.536, 0.396, 0.374, 0.346, 0.331]
      3-2: [0.630, 0.365, 0.331, 0.335, 0.269, 0.252]
      3-3: [0.841, null, 0.386, 0.319, 0.220, 0.215]
      4-1: [0.511, 0.325, 0.275, 0.227, 0.213, 0.230]
      4-2: [0.511, 0.325, 0.274, 0.229, 0.214, 0.230]
      4-3: [0.731, null, 0.129, 0.118, 0.080, 0.069]
      4-4: [1.027, 0.718, 0.530, 0.404, 0.349, 0.312]
      4-5: [0.653, 0.870, 0.651, 0.649, 0.651, 0.749]
  temporal:
    sha256: 8d188293cb9c0fde187b183a89165c933cd3c3d81cbe01cdc17d23bfb361432b
    statistics: {summary-ip: {mean: 402568.333, std: 302739.697}}
    models: [CNN, LSTM]
    nrmse:
      1-1: [0.619, 0.623]
      1-2: [0.135, 0.125]
      1-3: [0.502, 0.257]
      2-1: [1.757, 0.560]
      2-2: [0.134, 0.125]
      2-3: [0.230, 0.194]
      3-1: [0.381, 0.358]
      3-2: [0.911, 0.928]
      3-3: [0.752, 1.472]
      4-1: [1.097, 1.179]
      4-2: [3.060, 1.144]
      4-3: [1.325, 0.820]
      4-4: [0.579, 0.495]
      4-5: [1.018, 0.731]
