// An AudioWorklet that converts microphone input to packets of 16-bit samples.

const PACKET_SAMPLES = 2048;

class CaptureProcessor extends AudioWorkletProcessor {
  packet = new Int16Array(PACKET_SAMPLES);
  sampleCount = 0;
  isActive = true;

  constructor() {
    super();
    this.port.onmessage = () => (this.isActive = false);
  }

  process([[samples = []]]) {
    for (const sample of samples) {
      this.packet[this.sampleCount++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.sampleCount === PACKET_SAMPLES) {
        this.port.postMessage(this.packet);
        this.sampleCount = 0;
      }
    }
    return this.isActive;
  }
}

registerProcessor("capture", CaptureProcessor);
