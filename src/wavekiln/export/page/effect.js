// The model as a Web Audio node, for this page or any other.
import { description } from "./description.js";

export { description };

// The node has the `parameter` of each of the description's `controls` and `standardControls`. Its
// port takes the messages "reset", which starts a new signal, and "close", which lets it be collected.
// The model warms up with `parameterData`, which holds the first values of any of the parameters.
export async function createEffect(context, parameterData = {}) {
  const { sampleRate, inputChannels, outputChannels, name } = description;
  if (sampleRate && context.sampleRate !== sampleRate) {
    throw new Error(`The model needs a context at ${sampleRate} Hz, not ${context.sampleRate} Hz.`);
  }
  if (!context.audioWorklet) throw new Error("Audio worklets need HTTPS or localhost.");
  const [code, weights] = await Promise.all([
    download(`${name}.wasm`),
    download(`${name}.weights`),
    context.audioWorklet.addModule(new URL("worklet.js", import.meta.url)),
  ]);
  if (!WebAssembly.validate(code)) {
    throw new Error(`${name}.wasm is damaged, or this browser lacks WebAssembly SIMD.`);
  }
  const node = new AudioWorkletNode(context, description.processor, {
    channelCount: inputChannels,
    channelCountMode: "explicit",
    outputChannelCount: [outputChannels],
    parameterData,
    processorOptions: { code, weights },
  });
  const hasStarted = await new Promise((resolve, reject) => {
    node.port.onmessage = ({ data }) => resolve(data);
    node.onprocessorerror = () => reject(new Error("The model failed to start."));
  });
  if (!hasStarted) throw new Error(`${name}.weights is damaged, or is for another architecture.`);
  return node;
}

async function download(file) {
  const response = await fetch(new URL(file, import.meta.url));
  if (!response.ok) throw new Error(`Cannot load ${file}: HTTP status ${response.status}.`);
  return response.arrayBuffer();
}
