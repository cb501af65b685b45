// A sound's outline as bars, coloured up to the place that is playing.

const BARS = 160;

export class Waveform {
  constructor(canvas) {
    this.canvas = canvas;
    this.peaks = new Float32Array(BARS);
    this.draw(0);
  }

  clear() {
    this.peaks.fill(0);
  }

  // For a live sound: its newest peak comes in from the right.
  scroll(peak) {
    this.peaks.copyWithin(0, 1)[BARS - 1] = Math.min(peak, 1);
    this.draw(1, 1);
  }

  show(sound) {
    this.clear();
    for (let channel = 0; channel < sound.numberOfChannels; channel++) {
      const samples = sound.getChannelData(channel);
      for (let i = 0; i < samples.length; i++) {
        const bar = Math.floor((i * BARS) / samples.length);
        this.peaks[bar] = Math.max(this.peaks[bar], Math.abs(samples[i]));
      }
    }
  }

  draw(playedShare, tallest = Math.max(...this.peaks) || 1) {
    const { width, height } = this.canvas, pen = this.canvas.getContext("2d");
    const { color, accentColor } = getComputedStyle(this.canvas);
    const pitch = width / BARS;
    pen.clearRect(0, 0, width, height);
    this.peaks.forEach((peak, bar) => {
      const length = Math.max((height * peak) / tallest, 3);
      pen.fillStyle = bar < playedShare * BARS ? accentColor : color;
      pen.fillRect(bar * pitch, (height - length) / 2, pitch * 0.65, length);
    });
  }
}
