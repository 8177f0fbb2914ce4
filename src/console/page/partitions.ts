// The partitions on the map: coloured by cost, labelled by slot, and flashing when they move.
import * as L from "leaflet";
import type { Migration, Partition } from "./api";
import { CanvasLayer } from "./canvas";
import { byId, element } from "./dom";
import { map } from "./map";
import { type Box, clamp, shapesOf, toBounds } from "./shapes";

const FLASH_MS = 4000;
const MIN_LABELLED = L.point(50, 18);

const labels = L.layerGroup().addTo(map);
let partitions: { box: Box; slot: number; share: number }[] = [];

/** The greater its share of the whole cost, the deeper. */
const colorOf = (share: number) => `rgb(91 63 214 / ${0.28 * Math.sqrt(share)})`;

// The outer ones reach to the end of the world, so each is cut to the view.
const layer = new CanvasLayer(map, "partitions", 350, (painter) => {
  labels.clearLayers();
  if (partitions.length === 0) return;
  const { context, view } = painter;
  const x = (edge: number) => painter.x(clamp(edge, view[0], view[2]));
  const y = (edge: number) => painter.y(clamp(edge, view[1], view[3]));

  context.strokeStyle = "#7d6cc9";
  for (const { box, slot, share } of partitions) {
    const corner = L.point(x(box[0]), y(box[1]));
    const size = L.point(x(box[2]), y(box[3])).subtract(corner);
    context.fillStyle = colorOf(share);
    context.fillRect(corner.x, corner.y, size.x, size.y);
    context.strokeRect(corner.x, corner.y, size.x, size.y);
    if (size.x < MIN_LABELLED.x || size.y < MIN_LABELLED.y) continue;

    const cost = size.x > 2 * MIN_LABELLED.x ? ` · ${Math.round(100 * share)}%` : "";
    const html = element("span", "", `slot ${slot}${cost}`);
    const icon = L.divIcon({ className: "partition", html, iconSize: [0, 0] });
    const middle = map.containerPointToLatLng(corner.add(size.divideBy(2)));
    L.marker(middle, { icon, interactive: false, keyboard: false }).addTo(labels);
  }
});

export function showPartitions(rows: Partition[]) {
  const total = rows.reduce((sum, { cost }) => sum + cost, 0) || 1;
  partitions = rows.flatMap(({ bounds, slot, cost }) =>
    shapesOf(bounds).map(({ box }) => ({ box, slot, share: cost / total })),
  );
  byId("legend").hidden = partitions.length === 0;
  layer.invalidate();
}

export function flash({ bounds, kind }: Migration) {
  const color = kind === "split" ? "#c62f3b" : "#0c8f7f";
  for (const { box } of shapesOf(bounds)) {
    const options = {
      className: "migration",
      color,
      weight: 4,
      fillOpacity: 0.2,
      interactive: false,
    };
    const outline = L.rectangle(toBounds(box), options).addTo(map);
    setTimeout(() => outline.remove(), FLASH_MS);
  }
}
