// Colours for the values of a numeric column, and the legend that explains them.
import { byId, element, keyedList, setText } from "./dom";
import type { Layer, Row } from "./layer";
import { hasWord } from "./statement";

/** From light to dark, so that their order shows also to those who cannot tell the hues apart. */
export const SHADES = ["#fde9a9", "#fbc96b", "#f79c42", "#ea6a33", "#cf3c35", "#a01d40", "#640f45"];
export const NO_VALUE = "#9aa3af";

const SAMPLED_ROWS = 50;
const NAMES_A_THING = /(^|_)(id|key|seq)$/i;

const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
export const figure = (value: number) => (Math.abs(value) < 100 ? rounded : whole).format(value);

export function numericColumns(layer: Layer) {
  const sample: Row[] = [];
  for (const row of layer.rows.values()) if (sample.push(row) === SAMPLED_ROWS) break;
  return layer
    .columnsOf(sample)
    .filter((column) => sample.some(({ data }) => typeof data[column] === "number"));
}

/** The column that an aggregate's numbers are most likely in: the last that is not an id. */
export const measureOf = (layer: Layer) =>
  numericColumns(layer).findLast((column) => !NAMES_A_THING.test(column));

const aggregates = new WeakMap<Layer, boolean>();

/** An aggregate is coloured without being asked. */
export function colorColumnOf(layer: Layer) {
  if (!aggregates.has(layer))
    aggregates.set(layer, hasWord(layer.statement, /^(group|count|sum|avg)$/i));
  return layer.colorBy ?? (aggregates.get(layer) ? measureOf(layer) : undefined);
}

/** Equal steps from a layer's least value to its greatest. */
export class Scale {
  low = Infinity;
  high = -Infinity;

  constructor(
    readonly layer: Layer,
    readonly column: string,
  ) {
    for (const row of layer.rows.values()) {
      this.low = Math.min(this.low, this.numberIn(row) ?? Infinity);
      this.high = Math.max(this.high, this.numberIn(row) ?? -Infinity);
    }
  }

  /** With one value only, as for the count in one zone, there is nothing for shades to tell. */
  get isFlat() {
    return this.low === this.high;
  }

  numberIn({ data }: Row) {
    const value = data[this.column];
    return typeof value === "number" ? value : undefined;
  }

  colorOf(row: Row) {
    const value = this.numberIn(row);
    if (value === undefined) return NO_VALUE;
    if (this.isFlat) return this.layer.color;
    const share = (value - this.low) / (this.high - this.low);
    return SHADES[Math.min(SHADES.length - 1, Math.floor(share * SHADES.length))] ?? NO_VALUE;
  }
}

export function scaleOf(layer: Layer) {
  const column = colorColumnOf(layer);
  const scale = column ? new Scale(layer, column) : undefined;
  return scale && scale.low <= scale.high ? scale : undefined;
}

export const showLegends = keyedList<Scale>(
  byId("scales"),
  ({ layer }) => layer.title,
  () => {
    const [title, low, high] = [element("b", "grow"), element("span"), element("span")];
    const swatches = SHADES.map((shade) => {
      const swatch = element("span");
      swatch.style.background = shade;
      return swatch;
    });
    const ramp = element("span", "ramp", ...swatches);
    return {
      node: element("li", "legend", title, low, ramp, high),
      update(scale) {
        setText(title, `${scale.layer.title}: ${scale.column}`);
        setText(low, figure(scale.low));
        setText(high, figure(scale.high));
        ramp.hidden = high.hidden = scale.isFlat;
      },
    };
  },
);
