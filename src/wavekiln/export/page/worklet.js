// Runs a model's WebAssembly module on the audio thread. effect.js loads this file.
import { description } from "./description.js";

// In the order in which the module numbers them.
const PARAMETERS = [...description.controls, ...description.standardControls];

class Effect extends AudioWorkletProcessor {
  static parameterDescriptors = PARAMETERS.map((control) => ({
    name: control.parameter,
    minValue: control.low,
    maxValue: control.high,
    defaultValue: control.default,
    automationRate: "k-rate",
  }));

  constructor({ parameterData, processorOptions: { code, weights } }) {
    super();
    this.code = new WebAssembly.Instance(new WebAssembly.Module(code)).exports;
    this.isOpen = weights.byteLength === this.code.weightsBytes();
    if (this.isOpen) {
      new Uint8Array(this.code.memory.buffer).set(new Uint8Array(weights), this.code.weights());
      this.code.create();
      PARAMETERS.forEach((x, number) => this.code.turn(number, parameterData?.[x.parameter] ?? x.default));
      // This warms every size up, which would take too long amid the sound.
      this.isOpen = Boolean(this.code.open(sampleRate));
    }
    // Opening grew the memory, which ends any earlier view of it.
    const memory = this.code.memory.buffer;
    this.quantum = this.code.quantum();
    const channels = (length, address) =>
      Array.from({ length }, (_, i) => new Float32Array(memory, address(i), this.quantum));
    this.inputs = channels(description.inputChannels, this.code.input);
    this.outputs = channels(description.outputChannels, this.code.output);
    this.port.onmessage = ({ data }) => {
      if (data === "close") this.isOpen = false;
      if (data === "reset") this.code.reset();
    };
    this.port.postMessage(this.isOpen);
  }

  // Indexed loops, and no new objects: a garbage collection here would be heard.
  process(allInputs, allOutputs, parameters) {
    if (!this.isOpen) return false;
    const sources = allInputs[0], sinks = allOutputs[0], frames = sinks[0].length;
    for (let i = 0; i < PARAMETERS.length; i++) this.code.turn(i, parameters[PARAMETERS[i].parameter][0]);
    for (let first = 0; first < frames; first += this.quantum) {
      const count = Math.min(this.quantum, frames - first);
      for (let channel = 0; channel < this.inputs.length; channel++) {
        const input = this.inputs[channel], source = sources[channel];
        for (let i = 0; i < count; i++) input[i] = source ? source[first + i] : 0;
      }
      this.code.process(count);
      for (let channel = 0; channel < sinks.length; channel++) {
        const output = this.outputs[channel], sink = sinks[channel];
        for (let i = 0; i < count; i++) sink[first + i] = output[i];
      }
    }
    return true;
  }
}

registerProcessor(description.processor, Effect);
