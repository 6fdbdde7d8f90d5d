// The browser as a voice device: audio capture, playback and the voice WebSocket.

const REPLY_SAMPLE_RATE_HZ = 24000;
const CAPTURE_TAIL_MS = 250; // users release the button during the last word
const RECONNECT_DELAY_MS = 3000;

let captureCount = 0;

// iOS mutes Web Audio in silent mode unless the session type is "playback", and under that type it rejects
// getUserMedia and ends open microphone tracks. Only Safari has navigator.audioSession.
function updateAudioSession() {
  if (navigator.audioSession) navigator.audioSession.type = captureCount ? "play-and-record" : "playback";
}

/** Pass the stream to `closeMicrophone` when done. */
async function openMicrophone(constraints) {
  changeCaptureCount(1);
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: constraints });
  } catch (error) {
    changeCaptureCount(-1);
    throw error;
  }
}

function closeMicrophone(stream) {
  for (const track of stream.getTracks()) track.stop();
  changeCaptureCount(-1);
}

function changeCaptureCount(difference) {
  captureCount += difference;
  updateAudioSession();
}

export class VoiceClient {
  #onMessage;
  #socket = null;
  #connecting = null;
  #context = null;
  #worklet = null;
  #activeSources = new Set();
  #nextStartTime = 0;
  #sampleRate = 0; // of incoming audio; 0 discards it
  #turnId = null;
  #resolveStopped = null;
  #shouldReconnect = true;

  /** `onMessage` receives each server message, and {type: "closed"} on disconnect. */
  constructor(onMessage) {
    this.#onMessage = onMessage;
  }

  connect() {
    this.#shouldReconnect = true;
    return (this.#connecting ??= new Promise((resolve, reject) => {
      const socket = (this.#socket = new WebSocket(new URL("voice", location).href.replace("http", "ws")));
      socket.binaryType = "arraybuffer";
      socket.onopen = () => resolve(this.send({ type: "hello", rate: REPLY_SAMPLE_RATE_HZ }));
      socket.onmessage = ({ data }) =>
        data instanceof ArrayBuffer ? this.#playAudio(data) : this.#handleMessage(JSON.parse(data));
      socket.onclose = () => {
        this.#connecting = null;
        reject(new Error("The hub does not answer."));
        this.#onMessage({ type: "closed" });
        setTimeout(() => this.#shouldReconnect && this.connect().catch(() => {}), RECONNECT_DELAY_MS);
      };
    }));
  }

  close() {
    this.#shouldReconnect = false;
    this.#onMessage = () => {};
    this.#turnId = null;
    this.stopRecording();
    this.#socket?.close();
    this.#context?.close();
  }

  send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  async sendText(text) {
    const turn = this.#beginTurn();
    await this.connect();
    this.send({ type: "text", text, turn });
  }

  /** Streams audio until `stopRecording`. Returns false if that was called before the microphone opened. */
  async recordTurn(onLevel) {
    const turn = this.#beginTurn();
    const stopped = new Promise((resolve) => (this.#resolveStopped = resolve));
    const resolveStopped = this.#resolveStopped;
    await Promise.all([this.connect(), (this.#worklet ??= this.#loadWorklet())]);
    const stream = await openMicrophone({ channelCount: 1 });
    try {
      if (this.#resolveStopped !== resolveStopped) return false;
      this.#context.resume(); // pointerdown is no user activation, but an open microphone permits audio
      const source = this.#context.createMediaStreamSource(stream);
      const captureOptions = { channelCount: 1, channelCountMode: "explicit" };
      const capture = new AudioWorkletNode(this.#context, "capture", captureOptions);
      this.send({ type: "start", mode: "push", codec: "pcm16", rate: this.#context.sampleRate, turn });
      capture.port.onmessage = ({ data }) => {
        if (this.#turnId !== turn || this.#socket.readyState !== WebSocket.OPEN) return;
        this.#socket.send(data);
        onLevel(Math.max(...data) / 32767);
      };
      source.connect(capture).connect(this.#context.destination); // Safari processes only connected nodes
      await stopped;
      await new Promise((resolve) => setTimeout(resolve, CAPTURE_TAIL_MS));
      capture.port.onmessage = null;
      capture.port.postMessage("stop");
      capture.disconnect();
      this.send({ type: "stop", turn });
      return true;
    } finally {
      closeMicrophone(stream);
    }
  }

  stopRecording() {
    this.#resolveStopped?.();
    this.#resolveStopped = null;
  }

  stopPlayback() {
    if (this.#activeSources.size) this.send({ type: "cancel" });
    for (const source of this.#activeSources) source.stop();
    this.#activeSources.clear();
    this.#nextStartTime = this.#sampleRate = 0;
  }

  /** Call before any await: browsers allow audio to start only during a user gesture. */
  #beginTurn() {
    updateAudioSession();
    (this.#context ??= new AudioContext()).resume();
    this.stopPlayback();
    return (this.#turnId = crypto.randomUUID());
  }

  #loadWorklet() {
    return this.#context.audioWorklet.addModule("audio_worklet.js").catch((error) => {
      this.#context.close(); // a context caches a failed fetch, so a retry needs a new one
      this.#context = this.#worklet = null;
      throw error;
    });
  }

  #handleMessage(message) {
    if (message.type === "announce") this.#turnId = message.turn;
    if (message.code === "replaced") this.#shouldReconnect = false; // or two tabs would evict each other
    if (message.turn && message.turn !== this.#turnId) return;
    if (message.type === "audio") this.#sampleRate = message.rate;
    this.#onMessage(message);
  }

  #playAudio(packet) {
    const samples = Float32Array.from(new Int16Array(packet), (sample) => sample / 32768);
    if (!this.#sampleRate || !this.#context || !samples.length) return;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: this.#sampleRate });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => this.#activeSources.delete(source);
    this.#activeSources.add(source);
    if (this.#nextStartTime < this.#context.currentTime)
      this.#nextStartTime = this.#context.currentTime + 0.05;
    source.start(this.#nextStartTime);
    this.#nextStartTime += buffer.duration;
  }
}
