// What the page can play through the model: a sound in a loop, or a live input.

export class Loop {
  sound = null;
  #node = null; // null while paused
  #offset = 0; // the place in the sound when it last started or stopped, in seconds
  #startedAt = 0;

  constructor(effect) {
    this.effect = effect;
    this.context = effect.context;
  }

  get isPlaying() {
    return this.#node !== null;
  }

  get place() {
    return (this.#offset + (this.#node ? this.context.currentTime - this.#startedAt : 0)) % this.sound.duration;
  }

  load(sound) {
    this.pause();
    [this.sound, this.#offset] = [sound, 0];
  }

  play() {
    this.context.resume();
    this.#node = new AudioBufferSourceNode(this.context, { buffer: this.sound, loop: true });
    this.#node.connect(this.effect);
    this.#node.start((this.#startedAt = this.context.currentTime), this.#offset);
  }

  pause() {
    if (!this.#node) return;
    this.#offset = this.place;
    this.#node.stop();
    this.#node = null;
  }

  seek(seconds) {
    const wasPlaying = this.isPlaying;
    this.pause();
    this.#offset = seconds;
    if (wasPlaying) this.play();
  }
}

// What a browser does for calls would ruin an instrument.
const UNTOUCHED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

export class LiveInput {
  track = null; // null while closed
  #source = null;
  #splitter = null;
  #requests = 0;

  constructor(effect) {
    this.effect = effect;
    this.context = effect.context;
  }

  get channels() {
    return this.track.getSettings().channelCount ?? 2;
  }

  // Stays silent until `listen`. Returns false if it was closed while the browser asked for permission.
  async open(device) {
    this.close();
    this.context.resume();
    const request = this.#requests;
    const audio = { ...UNTOUCHED, latency: 0, channelCount: { ideal: 2 }, deviceId: device ? { exact: device } : undefined };
    const mediaStream = await navigator.mediaDevices.getUserMedia({ audio });
    const [track] = mediaStream.getAudioTracks();
    if (request !== this.#requests) {
      track.stop();
      return false;
    }
    this.track = track;
    this.#source = new MediaStreamAudioSourceNode(this.context, { mediaStream });
    this.#splitter = new ChannelSplitterNode(this.context, { numberOfOutputs: this.channels });
    return true;
  }

  // To one channel, counted from 0, or to all with -1.
  listen(channel) {
    this.#source.disconnect();
    this.#splitter.disconnect();
    if (channel < 0) this.#source.connect(this.effect);
    else this.#source.connect(this.#splitter).connect(this.effect, channel);
  }

  close() {
    this.#requests++;
    this.track?.stop();
    this.#source?.disconnect();
    this.#splitter?.disconnect();
    this.track = this.#source = this.#splitter = null;
  }
}
