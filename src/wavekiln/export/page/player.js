// The page: plays a clip, a file or a live input through the model, and saves the result.
// The model's text only ever goes into textContent.
import { createEffect, description } from "./effect.js";
import { record, rendered } from "./saving.js";
import { LiveInput, Loop } from "./sources.js";
import { Waveform } from "./waveform.js";

const element = (id) => document.getElementById(id);
const say = (text) => (element("message").textContent = text);

document.title = element("title").textContent = description.title;
say("");

const context = new AudioContext({ sampleRate: description.sampleRate || undefined, latencyHint: "interactive" });
const effect = await createEffect(context).catch((error) => {
  say(error.message);
  throw error;
});
const meter = new AnalyserNode(context);
effect.connect(meter).connect(context.destination);
const waveform = new Waveform(element("waveform"));
const loop = new Loop(effect), live = new LiveInput(effect);
const settings = {};
let soundName = "";
let take = null; // while recording

// ---- Sources ----

function show(source) {
  for (const id of ["clip", "open", "live"]) element(id).setAttribute("aria-pressed", id === source);
  element("inputs").hidden = source !== "live";
  element("play").disabled = source === "live" || !loop.sound;
  element("file-name").textContent = source === "live" ? "Live input" : soundName;
  label();
}

function label() {
  element("play").textContent = loop.isPlaying ? "Pause" : "Play";
  element("save").textContent = take ? "Stop and save" : live.track ? "Record" : "Save";
}

async function open(content, name, source) {
  let sound;
  try {
    sound = await context.decodeAudioData(await (await content).arrayBuffer());
  } catch {
    say(`${name} is not a sound that this browser can read.`);
    return;
  }
  take?.stop();
  live.close();
  loop.load(sound);
  soundName = name;
  say("");
  effect.port.postMessage("reset");
  waveform.show(sound);
  show(source);
}

const openClip = () => open(fetch(`${description.name}.clip.wav`), "Guitar riff", "clip");
const openFile = (file) => file && open(file, file.name, "open");

async function goLive(device) {
  loop.pause();
  try {
    if (!(await live.open(device))) return;
  } catch (error) {
    stopLive(`Cannot open the input: ${error.message}`);
    return;
  }
  live.track.onended = () => stopLive("The input has gone.");
  const channels = Array.from({ length: live.channels }, (_, i) => new Option(`Channel ${i + 1}`, i));
  element("channel").replaceChildren(...channels, new Option("All channels", -1));
  element("channel").value = description.inputChannels === 1 ? 0 : -1;
  live.listen(Number(element("channel").value));
  say("");
  waveform.clear();
  show("live");
  const inputs = (await navigator.mediaDevices.enumerateDevices()).filter((x) => x.kind === "audioinput");
  const chosen = live.track?.getSettings().deviceId;
  element("device").replaceChildren(...inputs.map((x) => new Option(x.label, x.deviceId, false, x.deviceId === chosen)));
}

function stopLive(message) {
  take?.stop();
  live.close();
  if (loop.sound) waveform.show(loop.sound);
  say(message);
  show(null);
}

// ---- Saving ----

function download(file, name) {
  const link = element("download");
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(file);
  link.textContent = link.download = `${name} - ${description.title}.wav`;
  link.click();
}

async function save() {
  if (take) return take.stop();
  element("save").disabled = true;
  try {
    if (live.track) {
      take = await record(effect);
      element("save").disabled = false;
      label();
      download(await take.file, "Take");
    } else if (loop.sound) {
      const name = soundName.replace(/\.\w+$/, "");
      download(await rendered(loop.sound, { ...settings }), name);
    }
  } catch (error) {
    say(`Cannot save: ${error.message}`);
  }
  take = null;
  element("save").disabled = false;
  label();
}

// ---- Controls ----

function turn(parameter, value) {
  effect.parameters.get(parameter).value = settings[parameter] = value;
}

function shown(control, value) {
  if (control.parameter === "size") return description.sizes[value];
  if (control.kind === "switch") return value ? "On" : "Off";
  const decimals = control.kind === "real" ? Math.ceil(2 - Math.log10(control.high - control.low)) : 0;
  return `${value.toFixed(Math.min(Math.max(decimals, 0), 12))} ${control.unit}`.trim();
}

function addSlider(control, group) {
  const row = element("knob").content.cloneNode(true);
  const slider = row.querySelector("input"), output = row.querySelector("output");
  row.querySelector("span").textContent = control.label;
  slider.min = control.low;
  slider.max = control.high;
  slider.step = control.kind === "real" ? "any" : 1;
  slider.oninput = () => {
    turn(control.parameter, slider.valueAsNumber);
    output.textContent = shown(control, slider.valueAsNumber);
  };
  slider.ondblclick = () => {
    slider.value = control.default;
    slider.oninput();
  };
  slider.ondblclick();
  element(group).append(row);
}

const recent = new Float32Array(meter.fftSize);
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

function refresh() {
  meter.getFloatTimeDomainData(recent);
  const peak = recent.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
  element("level").value = peak;
  if (live.track) {
    waveform.scroll(peak);
    element("time").textContent = take ? `● ${clock(take.seconds)}` : "";
  } else if (loop.sound) {
    waveform.draw(loop.place / loop.sound.duration);
    element("time").textContent = `${clock(loop.place)} / ${clock(loop.sound.duration)}`;
  }
  requestAnimationFrame(refresh);
}

const channels = (count) => ["mono", "stereo"][count - 1] ?? `${count} channels`;
element("facts").textContent = [
  `${context.sampleRate / 1000} kHz`,
  `${channels(description.inputChannels)} in, ${channels(description.outputChannels)} out`,
  `latency ${Number(((1000 * description.latency) / context.sampleRate).toFixed(1))} ms`,
].join(" · ");
for (const control of description.controls) addSlider(control, "knobs");
for (const control of description.standardControls) if (control.parameter !== "bypass") addSlider(control, "levels");

element("clip").onclick = openClip;
element("open").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  openFile(target.files[0]);
  target.value = ""; // or the same file could not be chosen again
};
element("live").onclick = () => (live.track ? stopLive("") : goLive());
element("device").onchange = ({ target }) => goLive(target.value);
element("channel").onchange = ({ target }) => live.listen(Number(target.value));
element("play").onclick = () => {
  if (loop.isPlaying) loop.pause();
  else loop.play();
  label();
};
element("save").onclick = save;
element("bypass").onchange = ({ target }) => turn("bypass", Number(target.checked));
element("waveform").onclick = ({ offsetX, target }) => {
  if (loop.sound && !live.track) loop.seek((offsetX / target.clientWidth) * loop.sound.duration);
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  openFile(event.dataTransfer.files[0]);
};
window.onbeforeunload = (event) => {
  if (take) event.preventDefault();
};
await openClip();
element("player").disabled = false;
refresh();
