"""Everything that truly happens in a shot, before any instrument sees it."""

from dataclasses import dataclass

from strikepoint.simulator.divertor import Divertor, load_divertor
from strikepoint.simulator.equilibrium import Equilibrium, solve_equilibrium
from strikepoint.simulator.instabilities import Instabilities, draw_instabilities
from strikepoint.simulator.machine import Machine
from strikepoint.simulator.plasma import Plasma, evolve_plasma
from strikepoint.simulator.programme import Programme


@dataclass(frozen=True)
class Discharge:
    machine: Machine
    programme: Programme
    events: Instabilities
    plasma: Plasma
    equilibrium: Equilibrium
    divertor: Divertor


def run_discharge(machine: Machine, programme: Programme) -> Discharge:
    events = draw_instabilities(machine, programme)
    plasma = evolve_plasma(machine, programme, events)
    equilibrium = solve_equilibrium(machine, programme, plasma, events)
    divertor = load_divertor(machine, programme, plasma, equilibrium, events)
    return Discharge(machine, programme, events, plasma, equilibrium, divertor)
