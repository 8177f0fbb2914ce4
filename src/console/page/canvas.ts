// A layer of the map that one function paints. An object for each marker would be too slow.
import * as L from "leaflet";
import { throttled } from "./dom";
import type { Box, Point, Shape } from "./shapes";

const MARGIN = 12;
const SHARE_OF_TIME = 0.25;
const WHILE_MOVING_MS = 200;

/** A canvas, and where the world lies on it. */
export class Painter {
  readonly scale: number;
  readonly view: Box;
  private readonly origin: L.Point;

  private ready: CanvasRenderingContext2D | undefined;

  constructor(
    map: L.Map,
    private readonly prepare: () => CanvasRenderingContext2D,
  ) {
    const { x: width, y: height } = map.getSize();
    this.scale = 256 * 2 ** map.getZoom();
    this.origin = map.getPixelBounds().getTopLeft();
    const { x, y } = this.origin;
    const view = [x - MARGIN, y - MARGIN, x + width + MARGIN, y + height + MARGIN];
    this.view = view.map((edge) => edge / this.scale) as Box;
  }

  /** The canvas is cleared when this is first asked for, and stays hidden if it never is. */
  get context() {
    return (this.ready ??= this.prepare());
  }

  get hasPainted() {
    return this.ready !== undefined;
  }

  x = (x: number) => x * this.scale - this.origin.x;
  y = (y: number) => y * this.scale - this.origin.y;

  sees({ box }: Shape) {
    const view = this.view;
    return box[2] >= view[0] && box[0] <= view[2] && box[3] >= view[1] && box[1] <= view[3];
  }

  /** Makes the outline of a line or an area the context's path. */
  trace(shape: Shape) {
    this.context.beginPath();
    for (const ring of shape.rings)
      ring.forEach(([x, y], index) => {
        if (index === 0) this.context.moveTo(this.x(x), this.y(y));
        else this.context.lineTo(this.x(x), this.y(y));
      });
  }

  circle([x, y]: Point, radius: number) {
    this.context.beginPath();
    this.context.arc(this.x(x), this.y(y), radius, 0, 2 * Math.PI);
  }
}

export class CanvasLayer {
  private readonly canvas: HTMLCanvasElement;
  private corner = L.latLng(0, 0);
  private zoom = 0;
  private restsUntil = 0;
  private isDue = false;
  private isZooming = false;

  constructor(
    private readonly map: L.Map,
    name: string,
    zIndex: number,
    private readonly paint: (painter: Painter) => void,
  ) {
    const pane = map.createPane(name);
    pane.style.zIndex = String(zIndex);
    this.canvas = L.DomUtil.create("canvas", "leaflet-layer leaflet-zoom-animated", pane);
    map.on(
      "move",
      throttled(() => this.invalidate(), WHILE_MOVING_MS),
    );
    map.on("moveend resize viewreset", () => this.invalidate());
    map.on("zoomanim", (event) => this.stretch(event));
    map.on("zoomend", () => {
      this.isZooming = false;
      this.invalidate();
    });
  }

  /**
   * Paints soon, however often it is called until then. A slow painting waits the longer, so that
   * the map stays free to move; the picture that there is moves with it.
   */
  invalidate() {
    if (this.isDue) return;
    this.isDue = true;
    const frame = () => {
      const start = performance.now();
      if (start < this.restsUntil) return void requestAnimationFrame(frame);
      this.isDue = false;
      if (!this.isZooming) this.redraw();
      this.restsUntil = start + (performance.now() - start) / SHARE_OF_TIME;
    };
    requestAnimationFrame(frame);
  }

  /** A browser spends time on each canvas in each frame, even on one that is blank. */
  private redraw() {
    const painter = new Painter(this.map, () => this.clear());
    this.paint(painter);
    if (!painter.hasPainted && !this.canvas.hidden) this.clear();
    this.canvas.hidden = !painter.hasPainted;
  }

  private clear() {
    const { canvas, map } = this;
    const context = canvas.getContext("2d");
    const size = map.getSize();
    const pixels = size.multiplyBy(devicePixelRatio).round();
    if (!context) throw new Error("This browser has no canvas.");
    if (canvas.width !== pixels.x || canvas.height !== pixels.y) {
      Object.assign(canvas, { width: pixels.x, height: pixels.y });
      Object.assign(canvas.style, { width: `${size.x}px`, height: `${size.y}px` });
    }
    this.corner = map.containerPointToLatLng([0, 0]);
    this.zoom = map.getZoom();
    L.DomUtil.setPosition(canvas, map.containerPointToLayerPoint([0, 0]));
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.lineJoin = context.lineCap = "round";
    return context;
  }

  /** While the map zooms, the picture that there is grows or shrinks with it. */
  private stretch({ center, zoom }: L.ZoomAnimEvent) {
    const { map } = this;
    const offset = map.project(this.corner, zoom).subtract(map.project(center, zoom));
    const middle = map.containerPointToLayerPoint(map.getSize().divideBy(2));
    this.isZooming = true;
    L.DomUtil.setTransform(this.canvas, middle.add(offset), map.getZoomScale(zoom, this.zoom));
  }
}
