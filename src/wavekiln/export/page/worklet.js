// Runs a model's WebAssembly module on the audio thread. effect.js loads this file.
import { description } from "./description.js";

class Effect extends AudioWorkletProcessor {
  static parameterDescriptors = [
    { name: "bypass", minValue: 0, maxValue: 1, defaultValue: 0 },
    ...description.controls.map((control) => ({
      name: control.parameter,
      minValue: control.low,
      maxValue: control.high,
      defaultValue: control.default,
      automationRate: "k-rate",
    })),
  ];

  constructor({ parameterData, processorOptions: { code, weights } }) {
    super();
    this.code = new WebAssembly.Instance(new WebAssembly.Module(code)).exports;
    const memory = this.code.memory.buffer;
    this.quantum = this.code.quantum();
    const channels = (length, address) =>
      Array.from({ length }, (_, i) => new Float32Array(memory, address(i), this.quantum));
    this.inputs = channels(description.inputChannels, this.code.input);
    this.outputs = channels(description.outputChannels, this.code.output);
    this.controls = new Float32Array(memory, this.code.controls(), description.controls.length);
    this.names = description.controls.map((control) => control.parameter);
    // The bypassed sound is as late as the model's, so that a switch does not jump in time.
    this.delays = this.inputs.map(() => new Float32Array(description.latency + 1));
    this.cursor = 0;
    this.isOpen = weights.byteLength === this.code.weightsBytes();
    if (this.isOpen) {
      new Uint8Array(memory).set(new Uint8Array(weights), this.code.weights());
      this.isOpen = this.code.start() === 0;
    }
    // A call without frames warms the model up, which would take too long amid the sound.
    this.controls.set(description.controls.map((x) => parameterData?.[x.parameter] ?? x.default));
    if (this.isOpen) this.code.process(0);
    this.port.onmessage = ({ data }) => {
      if (data === "close") this.isOpen = false;
      if (data !== "reset") return;
      this.code.reset();
      this.code.process(0);
      for (const delay of this.delays) delay.fill(0);
    };
    this.port.postMessage(this.isOpen);
  }

  // Indexed loops, and no new objects: a garbage collection here would be heard.
  process(allInputs, allOutputs, parameters) {
    if (!this.isOpen) return false;
    const sources = allInputs[0], sinks = allOutputs[0], frames = sinks[0].length;
    for (let i = 0; i < this.names.length; i++) this.controls[i] = parameters[this.names[i]][0];
    for (let first = 0; first < frames; first += this.quantum) {
      const count = Math.min(this.quantum, frames - first);
      for (let channel = 0; channel < this.inputs.length; channel++) {
        const input = this.inputs[channel], source = sources[channel];
        for (let i = 0; i < count; i++) input[i] = source ? source[first + i] : 0;
      }
      this.code.process(count);
      this.mix(sinks, parameters.bypass, first, count);
    }
    return true;
  }

  mix(sinks, bypass, first, count) {
    const delays = this.delays;
    for (let i = 0; i < count; i++) {
      const share = bypass[bypass.length > 1 ? first + i : 0];
      for (let channel = 0; channel < delays.length; channel++) {
        delays[channel][this.cursor] = this.inputs[channel][i];
      }
      this.cursor = (this.cursor + 1) % delays[0].length;
      for (let channel = 0; channel < sinks.length; channel++) {
        const dry = delays[channel % delays.length][this.cursor], wet = this.outputs[channel][i];
        sinks[channel][first + i] = share > 0 ? share * dry + (1 - share) * wet : wet;
      }
    }
  }
}

registerProcessor(description.processor, Effect);
