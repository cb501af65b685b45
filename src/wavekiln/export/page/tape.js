// Hands what it hears to the page, in batches. saving.js loads this file on the audio thread.

const BATCH_FRAMES = 4096;

class Tape extends AudioWorkletProcessor {
  constructor({ channelCount }) {
    super();
    this.batch = Array.from({ length: channelCount }, () => new Float32Array(BATCH_FRAMES));
    this.frames = 0;
    this.isRunning = true;
    this.port.onmessage = () => {
      this.isRunning = false;
      this.port.postMessage({ batch: this.batch.map((x) => x.slice(0, this.frames)), isLast: true });
    };
  }

  process(inputs) {
    const sources = inputs[0], frames = sources[0]?.length ?? 0;
    for (let i = 0; i < frames && this.isRunning; i++) {
      for (let channel = 0; channel < this.batch.length; channel++) {
        this.batch[channel][this.frames] = sources[channel][i];
      }
      this.frames = (this.frames + 1) % BATCH_FRAMES;
      if (!this.frames) this.port.postMessage({ batch: this.batch });
    }
    return this.isRunning;
  }
}

registerProcessor("tape", Tape);
