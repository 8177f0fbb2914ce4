// Round markers, written straight into a canvas's pixels. Drawing each one is far slower.

const OPAQUE_ENOUGH = 160;

/** The pixels of a marker that are not blank, with their offsets from its corner in the image. */
interface Stamp {
  size: number;
  pixels: Uint32Array;
  offsets: Int32Array;
}

function makeStamp(color: string, radius: number, imageWidth: number): Stamp {
  const size = Math.ceil(2 * (radius + 1) * devicePixelRatio);
  const context = new OffscreenCanvas(size, size).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("This browser has no canvas.");
  context.arc(size / 2, size / 2, radius * devicePixelRatio, 0, 2 * Math.PI);
  context.fillStyle = color;
  context.strokeStyle = "#ffffffcc";
  context.lineWidth = (radius / 4) * devicePixelRatio;
  context.fill();
  context.stroke();

  const square = new Uint32Array(context.getImageData(0, 0, size, size).data.buffer);
  const places = [...square.keys()].filter((at) => square[at]);
  return {
    size,
    pixels: square.filter(Boolean),
    offsets: Int32Array.from(places, (at) => Math.floor(at / size) * imageWidth + (at % size)),
  };
}

/** The image is larger than the canvas by a margin, so that no marker needs cutting at its edge. */
export class Dots {
  private image = new ImageData(1, 1);
  private pixels = new Uint32Array();
  private width = 0;
  private height = 0;
  private ratio = 0;
  private margin = 0;
  private readonly stamps = new Map<number, Map<string, Stamp>>();

  begin({ canvas }: CanvasRenderingContext2D) {
    const margin = Math.ceil(16 * devicePixelRatio);
    const [width, height] = [canvas.width + 2 * margin, canvas.height + 2 * margin];
    if (width === this.width && height === this.height && devicePixelRatio === this.ratio) {
      this.pixels.fill(0);
      return;
    }
    [this.width, this.height, this.margin, this.ratio] = [width, height, margin, devicePixelRatio];
    this.image = new ImageData(width, height);
    this.pixels = new Uint32Array(this.image.data.buffer);
    this.stamps.clear();
  }

  /** Gives a function that finds the stamp of a colour. Each is made once. */
  stampsOfRadius(radius: number) {
    const stamps = this.stamps.get(radius) ?? new Map<string, Stamp>();
    this.stamps.set(radius, stamps);
    return (color: string) => {
      let stamp = stamps.get(color);
      if (!stamp) stamps.set(color, (stamp = makeStamp(color, radius, this.width)));
      return stamp;
    };
  }

  /** Its faint rim goes only where nothing is yet, which is as good as blending. */
  stamp({ size, pixels: source, offsets }: Stamp, x: number, y: number) {
    const { pixels, width, height } = this;
    const left = Math.round(x * this.ratio - size / 2) + this.margin;
    const top = Math.round(y * this.ratio - size / 2) + this.margin;
    if (left < 0 || top < 0 || left + size > width || top + size > height) return;

    const corner = (top * width + left) | 0;
    for (let index = 0; index < source.length; index++) {
      const pixel = source[index] ?? 0;
      const at = corner + (offsets[index] ?? 0);
      if (pixel >>> 24 >= OPAQUE_ENOUGH || pixels[at] === 0) pixels[at] = pixel;
    }
  }

  show(context: CanvasRenderingContext2D) {
    context.putImageData(this.image, -this.margin, -this.margin);
  }
}
