// A small chart of a query that has a row for each bucket of time.
import { byId, element, setText, svg } from "./dom";
import type { Json } from "./json";
import { COLORS, type Layer, type Row } from "./layer";
import { figure, measureOf } from "./scale";
import { clamp } from "./shapes";
import { hasWord } from "./statement";
import { inBrief } from "./values";

const MAKES_BUCKETS = /^(group|date_bin|date_trunc|time_bucket)$/i;
/** A date, or a time with no finer part than a bucket would have. */
const BUCKET = /^\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d{1,2})?([+-]\d\d:\d\d)?)?$/;
const MAX_POINTS = 2000;
const MAX_BAR_WIDTH = 30;
const [WIDTH, HEIGHT] = [300, 100];

interface Point {
  bucket: string;
  time: number;
  value: number;
}

const isBucket = (value: Json | undefined) => typeof value === "string" && BUCKET.test(value);

/**
 * The rows as series of points. If several rows share a bucket, one more column must tell them
 * apart, as the zone does in a count for each zone and minute; otherwise there is no chart.
 */
function seriesOf(layer: Layer, all: Row[], measure: string) {
  const columns = layer.columnsOf(all);
  const timeColumn = columns.find(
    (column) =>
      all.some(({ data }) => isBucket(data[column])) &&
      all.every(({ data }) => data[column] === null || isBucket(data[column])),
  );
  if (timeColumn === undefined) return;
  const rows = all.filter(({ data }) => data[timeColumn] && typeof data[measure] === "number");
  const isDistinct = (column: string) =>
    new Set(rows.map(({ data }) => JSON.stringify([data[timeColumn], data[column]]))).size ===
    rows.length;
  const group = [timeColumn, ...columns].find((column) => column !== measure && isDistinct(column));
  if (group === undefined || rows.length === 0) return;

  const series = new Map<string, Point[]>();
  for (const { data } of rows) {
    const name = group === timeColumn ? "" : inBrief(data[group] ?? null);
    const bucket = data[timeColumn] as string;
    const points = series.get(name) ?? [];
    points.push({ bucket, time: Date.parse(bucket), value: data[measure] as number });
    series.set(name, points);
  }
  for (const points of series.values()) points.sort((a, b) => a.time - b.time);
  return { timeColumn, series: [...series].sort(([a], [b]) => a.localeCompare(b)) };
}

/** One series is bars, and several are lines. */
function draw(series: [string, Point[]][]) {
  const points = series.flatMap(([, each]) => each).sort((a, b) => a.time - b.time);
  const times = [...new Set(points.map(({ time }) => time))];
  const [start = 0, end = 0] = [times[0], times.at(-1)];
  const step = Math.min(
    ...times.slice(1).map((time, at) => time - (times[at] ?? 0)),
    end - start || 1,
  );
  const low = Math.min(0, ...points.map(({ value }) => value));
  const high = Math.max(0, ...points.map(({ value }) => value));
  const slot = (WIDTH * step) / (end - start + step);
  const barWidth = clamp(0.8 * slot, 0.5, MAX_BAR_WIDTH);
  const x = ({ time }: Point) => ((time - start) / step + 0.5) * slot;
  const y = (value: number) => (HEIGHT * (high - value)) / (high - low || 1);

  const marks = series.flatMap(([name, each], index) => {
    const color = COLORS[index] ?? "";
    const isBars = series.length === 1;
    const path = each.map((point) => `${x(point)},${y(point.value)}`).join(" ");
    const dots = each.map((point) => {
      const [top, bottom] = [y(Math.max(0, point.value)), y(Math.min(0, point.value))];
      const mark = isBars
        ? svg("rect", {
            x: x(point) - barWidth / 2,
            width: barWidth,
            y: top,
            height: bottom - top,
            fill: color,
          })
        : svg("path", { d: `M${x(point)},${y(point.value)}h0`, stroke: color });
      mark.append(svg("title", {}, `${name} ${inBrief(point.bucket)}: ${point.value}`.trim()));
      return mark;
    });
    return isBars ? dots : [svg("polyline", { points: path, stroke: color }), ...dots];
  });
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" });
  picture.append(...marks);
  byId("buckets-picture").replaceChildren(picture);
  setText(byId("buckets-high"), figure(high));
  setText(byId("buckets-low"), figure(low));
  setText(byId("buckets-start"), inBrief(points[0]?.bucket ?? ""));
  setText(byId("buckets-end"), end > start ? inBrief(points.at(-1)?.bucket ?? "") : "");
}

function keyFor([name]: [string, Point[]], index: number) {
  const key = element("span", "series", name);
  key.style.setProperty("--dot", COLORS[index] ?? "");
  return key;
}

/** Shows the chart if the rows have one. It is of the column that colours them, or else of the last number. */
export function showBuckets(layer: Layer | undefined, rows: Row[]) {
  const isCandidate = layer && rows.length <= MAX_POINTS && hasWord(layer.statement, MAKES_BUCKETS);
  const measure = isCandidate
    ? ((layer.colorBy === "" ? undefined : layer.colorBy) ?? measureOf(layer))
    : undefined;
  const chart = layer && measure ? seriesOf(layer, rows, measure) : undefined;
  byId("buckets").hidden = !chart;
  if (!chart) return false;

  const shown = chart.series.slice(0, COLORS.length);
  const more = chart.series.length - shown.length;
  setText(byId("buckets-title"), `${measure ?? ""} by ${chart.timeColumn}`);
  byId("buckets-key").replaceChildren(
    ...shown.filter(([name]) => name).map(keyFor),
    more > 0 ? `and ${more} more, not drawn` : "",
  );
  draw(shown);
  return true;
}
