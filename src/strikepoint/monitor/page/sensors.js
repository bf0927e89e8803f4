// Each sensor's health, as buttons that kill and revive it.

import { element, setText, withUnit } from "./text.js";

export class SensorBoard {
  constructor({ signals, healthNames }, send) {
    Object.assign(this, { healthNames, send, killed: new Set(), buttons: new Map() });
    this.names = signals.flatMap((signal) => signal.channels);
    const groups = Map.groupBy(signals, (signal) => signal.group || "ungrouped");
    document.getElementById("sensors").replaceChildren(...Array.from(groups, (group) => this.group(...group)));
    document.getElementById("health-key").replaceChildren(...[...healthNames, "killed"].map((health) => {
      const sample = element("span", "", health);
      sample.dataset.health = health;
      return sample;
    }));
    this.revive = document.getElementById("revive");
    this.revive.onclick = () => this.toggle([...this.killed]);
  }

  group(name, signals) {
    const node = element("div", "group");
    const all = this.button("group-name", name, signals.flatMap((signal) => signal.channels));
    node.append(all, ...signals.map((signal) => this.signal(signal)));
    return node;
  }

  signal({ name, unit, channels }) {
    const sensor = (className, text, channel) => {
      const button = this.button(className, text, [channel]);
      Object.assign(button.dataset, { name: channel, label: withUnit(channel, unit), health: "" });
      this.buttons.set(channel, button);
      return button;
    };
    if (channels.length === 1) return sensor("sensor", name, channels[0]);
    const node = element("div", "array");
    node.append(this.button("", name, channels), ...channels.map((channel) => sensor("sensor cell", "", channel)));
    return node;
  }

  button(className, text, channels) {
    return Object.assign(element("button", className, text), { onclick: () => this.toggle(channels) });
  }

  toggle(sensors) {
    const reviving = sensors.every((name) => this.killed.has(name));
    // A second click may come before the next frame does.
    for (const name of sensors) this.killed[reviving ? "delete" : "add"](name);
    this.send({ do: reviving ? "revive" : "kill", sensors });
  }

  show(frame) {
    this.killed = new Set(frame.killed);
    this.revive.hidden = !this.killed.size;
    let usable = 0;
    this.names.forEach((name, place) => {
      const button = this.buttons.get(name);
      const health = this.killed.has(name) ? "killed" : this.healthNames[frame.health[place]] ?? "";
      usable += health === "fine" || health === "unusual";
      if (button.dataset.health === health && button.title) return;
      button.dataset.health = health;
      button.title = button.ariaLabel = `${button.dataset.label}: ${health || "no sample yet"}`;
      button.ariaPressed = health === "killed";
    });
    setText(document.getElementById("sensor-count"), `${usable} of ${this.names.length} in use`);
  }
}
