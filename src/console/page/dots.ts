// Round markers, written straight into a canvas's pixels. Drawing each one is far slower.

const OPAQUE_ENOUGH = 160;

export interface Stamp {
  size: number;
  pixels: Uint32Array;
}

function makeStamp(color: string, radius: number): Stamp {
  const size = Math.ceil(2 * (radius + 1) * devicePixelRatio);
  const context = new OffscreenCanvas(size, size).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("This browser has no canvas.");
  context.arc(size / 2, size / 2, radius * devicePixelRatio, 0, 2 * Math.PI);
  context.fillStyle = color;
  context.strokeStyle = "#ffffffcc";
  context.lineWidth = (radius / 4) * devicePixelRatio;
  context.fill();
  context.stroke();
  return { size, pixels: new Uint32Array(context.getImageData(0, 0, size, size).data.buffer) };
}

const made = new Map<number, Map<string, Stamp>>();

/** Gives a function that finds the stamp of a colour. Each is made once. */
export function stampsOfRadius(radius: number) {
  const stamps = made.get(radius * devicePixelRatio) ?? new Map<string, Stamp>();
  made.set(radius * devicePixelRatio, stamps);
  return (color: string) => {
    let stamp = stamps.get(color);
    if (!stamp) stamps.set(color, (stamp = makeStamp(color, radius)));
    return stamp;
  };
}

export class Dots {
  private readonly image: ImageData;
  private readonly pixels: Uint32Array;
  private readonly ratio = devicePixelRatio;

  constructor(private readonly context: CanvasRenderingContext2D) {
    this.image = context.createImageData(context.canvas.width || 1, context.canvas.height || 1);
    this.pixels = new Uint32Array(this.image.data.buffer);
  }

  /** Its faint rim goes only where nothing is yet, which is as good as blending. */
  stamp({ size, pixels: source }: Stamp, x: number, y: number) {
    const { pixels } = this;
    const { width, height } = this.image;
    const left = Math.round(x * this.ratio - size / 2);
    const top = Math.round(y * this.ratio - size / 2);

    for (let row = Math.max(0, -top); row < size && top + row < height; row++)
      for (let column = Math.max(0, -left); column < size && left + column < width; column++) {
        const pixel = source[row * size + column] ?? 0;
        const at = (top + row) * width + left + column;
        if (pixel >>> 24 >= OPAQUE_ENOUGH || pixels[at] === 0) pixels[at] = pixel;
      }
  }

  show() {
    this.context.putImageData(this.image, 0, 0);
  }
}
