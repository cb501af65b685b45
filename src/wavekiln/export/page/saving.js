// Makes WAV files: of a sound played through the model, or of what comes out of it live.
import { createEffect, description } from "./effect.js";

const LONGEST_TAIL_SECONDS = 10;
const RECURRENT_TAIL_SECONDS = 1;
const LONGEST_TAKE_SECONDS = 20 * 60;

// The result lines up with `sound`, and goes on for the model's tail.
export async function rendered(sound, settings) {
  const { latency, tail, outputChannels } = description, rate = sound.sampleRate;
  const extra = tail === null ? RECURRENT_TAIL_SECONDS * rate : Math.min(tail - latency, LONGEST_TAIL_SECONDS * rate);
  const context = new OfflineAudioContext(outputChannels, latency + sound.length + extra, rate);
  const source = new AudioBufferSourceNode(context, { buffer: sound });
  source.connect(await createEffect(context, settings)).connect(context.destination);
  source.start();
  const result = await context.startRendering();
  const channels = Array.from({ length: outputChannels }, (_, i) => result.getChannelData(i).subarray(latency));
  return wav([interleaved(channels)], rate);
}

// Records `node` until `stop` is called, or for the longest take. `file` is the promise of the result.
export async function record(node) {
  const { context } = node, channelCount = description.outputChannels, pieces = [];
  await context.audioWorklet.addModule(new URL("tape.js", import.meta.url));
  const tape = new AudioWorkletNode(context, "tape", { numberOfOutputs: 0, channelCount, channelCountMode: "explicit" });
  const take = { seconds: 0, stop: () => tape.port.postMessage("stop") };
  take.file = new Promise((resolve) => {
    tape.port.onmessage = ({ data: { batch, isLast } }) => {
      pieces.push(interleaved(batch));
      take.seconds += batch[0].length / context.sampleRate;
      if (!isLast) return take.seconds >= LONGEST_TAKE_SECONDS && take.stop();
      tape.port.onmessage = null;
      node.disconnect(tape);
      resolve(wav(pieces, context.sampleRate));
    };
  });
  node.connect(tape);
  return take;
}

function interleaved(channels) {
  const frames = new Float32Array(channels.length * channels[0].length);
  channels.forEach((samples, channel) => samples.forEach((x, i) => (frames[i * channels.length + channel] = x)));
  return frames;
}

// In floating point, so that nothing clips.
function wav(pieces, rate) {
  const FLOAT = 3, channels = description.outputChannels, frameBytes = 4 * channels;
  const bytes = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
  if (bytes + 50 >= 2 ** 32) throw new Error("The result is too long for a WAV file.");
  const long = (...numbers) => Uint32Array.from(numbers), short = (...numbers) => Uint16Array.from(numbers);
  const format = ["fmt ", long(18), short(FLOAT, channels), long(rate, rate * frameBytes), short(frameBytes, 32, 0)];
  const header = ["RIFF", long(bytes + 50), "WAVE", ...format, "fact", long(4, bytes / frameBytes), "data", long(bytes)];
  return new Blob([...header, ...pieces], { type: "audio/wav" });
}
