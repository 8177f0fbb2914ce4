// A figure, with a line of its last two minutes.
import { element, setText, short, svg } from "./dom";

const SAMPLES = 120;
const FEWEST_SAMPLES = 30;

export class Chart {
  readonly node: HTMLElement;
  private readonly figure = element("b", "", "–");
  private readonly area = svg("path");
  private readonly line = svg("polyline");
  private values: number[] = [];

  constructor(private readonly title: string) {
    const picture = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
    picture.ariaHidden = "true";
    picture.append(this.area, this.line);
    this.node = element("div", "chart", this.figure, element("span", "muted", title), picture);
  }

  add(value: number) {
    this.values = [...this.values, value].slice(-SAMPLES);
    const peak = Math.max(...this.values);
    const step = 1 / (Math.max(this.values.length, FEWEST_SAMPLES) - 1);
    const first = 1 - step * (this.values.length - 1);
    const points = this.values
      .map((each, index) => `${first + step * index},${0.98 - (0.9 * each) / Math.max(peak, 1)}`)
      .join(" ");
    this.line.setAttribute("points", points);
    this.area.setAttribute("d", `M${first},1 L${points} V1 Z`);
    setText(this.figure, short(value));
    this.node.title = `${this.title}, over the last two minutes. The peak is ${short(peak)}.`;
  }
}

/** Turns counters, which may come, go or start anew, into their rates per second. */
export class Rates<Key> {
  private last = new Map<Key, number>();
  private time = 0;

  measure(counters: [Key, number][]) {
    const now = performance.now();
    const rate = (key: Key, value: number) =>
      (1000 * Math.max(0, value - (this.last.get(key) ?? value))) / (now - this.time);
    const rates = new Map(counters.map(([key, value]) => [key, rate(key, value)]));
    this.last = new Map(counters);
    this.time = now;
    return rates;
  }
}
