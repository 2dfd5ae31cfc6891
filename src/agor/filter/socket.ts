import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { decodePacket, encodePacket } from 'engine.io-parser';
import { Decoder, Encoder, type Packet, PacketType } from 'socket.io-parser';
import { WebSocket, WebSocketServer } from 'ws';
import { MIB } from '../../base/files.ts';
import { isMapping } from '../../base/json.ts';
import { passOver } from '../../protocol/debug.ts';
import { endsTask, isOwnEvent, judgeCall, type Passed, readCall, refusalOfCall, writeCall } from './calls.ts';
import type { FilterContext } from './filter.ts';
import { replyFor, withoutTokenFields } from './replies.ts';
import { type Refused, refusalText } from './scope.ts';

/* One Socket.IO connection, read packet by packet. The filter keeps no session of its own, so a restart passes through. */

/** The daemon takes half as much. */
const LARGEST_FRAME = 2 * MIB;
/** Past either of these, nothing more is read until there is room again. */
const MOST_PENDING = 64;
const MOST_UNSENT = 4 * MIB;

const encoder = new Encoder();
const server = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: LARGEST_FRAME });

class Relay {
  readonly #guest: WebSocket;
  readonly #daemon: WebSocket;
  readonly #context: FilterContext;
  readonly #pending = new Map<number, Passed>();
  /** The call that ends the task is held for a moment, and those after it keep their order. */
  #held: Promise<unknown> | undefined;

  constructor(guest: WebSocket, daemon: WebSocket, context: FilterContext) {
    this.#guest = guest;
    this.#daemon = daemon;
    this.#context = context;
    this.#read(guest, daemon, (packet) => this.#fromGuest(packet));
    this.#read(daemon, guest, (packet) => this.#fromDaemon(packet));
  }

  #read(from: WebSocket, to: WebSocket, onPacket: (packet: Packet) => void): void {
    const decoder = new Decoder().on('decoded', onPacket);
    from.on('error', () => from.terminate());
    // One that is paused would never read the answer to its close.
    from.once('close', () => (to.isPaused ? to.terminate() : to.close()));
    from.on('message', (frame, isBinary) => {
      try {
        if (isBinary) throw new Error('no executor sends or needs binary data');
        const { type, data } = decodePacket(frame.toString());
        if (type === 'message') decoder.add(data);
        else if (from === this.#daemon) this.#write(to, frame.toString());
        else if (type === 'pong' || type === 'close') encodePacket({ type }, false, (text) => this.#write(to, text));
      } catch {
        if (from === this.#guest) from.terminate();
      }
      this.#pace();
    });
  }

  #fromGuest({ type, nsp, id, data }: Packet): void {
    const { scope, vault } = this.#context;
    if (nsp !== '/') return;
    if (type === PacketType.CONNECT) {
      // New Agor takes the token here.
      const hasToken = isMapping(data) && data.token === vault.session.placeholder;
      this.#send(this.#daemon, { type, nsp, data: hasToken ? { token: vault.session.real } : undefined });
    } else if (type === PacketType.DISCONNECT) {
      this.#send(this.#daemon, { type, nsp });
    } else if (type === PacketType.EVENT && id !== undefined && !this.#pending.has(id)) {
      // A second call with a waiting id could have the first one's reply treated as its own.
      const verdict = judgeCall(readCall(data), scope, vault.session);
      if ('refused' in verdict) {
        this.#refuse(id, verdict);
      } else {
        this.#pass({ type, nsp, id, data: writeCall(verdict.call) }, endsTask(verdict.call));
        const { method, service, id: rowId, data: { keyName } = {} } = verdict.call;
        // Without the body, which may be large.
        this.#pending.set(id, { ...verdict, call: { method, service, id: rowId, data: { keyName }, query: {} } });
      }
    }
  }

  #pass(packet: Packet, isEnd: boolean): void {
    const send = () => this.#send(this.#daemon, packet);
    if (isEnd) this.#held = Promise.resolve(this.#held).then(() => this.#context.beforeEnd());
    if (this.#held) this.#held = this.#held.then(send, send);
    else send();
  }

  #fromDaemon(packet: Packet): void {
    const { type, id = -1, data } = packet;
    if (type === PacketType.ACK) {
      this.#answer(id, data);
    } else if (type !== PacketType.EVENT || isOwnEvent(data, this.#context.scope)) {
      this.#send(this.#guest, { ...packet, data: withoutTokenFields(data) });
    }
  }

  #answer(id: number, [error, result]: unknown[]): void {
    const passed = this.#pending.get(id);
    if (!passed) return;
    this.#pending.delete(id);
    const reply = error ? null : replyFor(result, passed, this.#context);
    if (reply === undefined) this.#refuse(id, refusalOfCall(passed.call));
    else this.#acknowledge(id, error ? [withoutTokenFields(error)] : [null, reply]);
  }

  #refuse(id: number, refusal: Refused): void {
    this.#context.tell(refusal);
    const message = `agor-sandbox: ${refusalText(refusal)}`;
    this.#acknowledge(id, [{ name: 'Forbidden', code: 403, className: 'forbidden', message }]);
  }

  #acknowledge(id: number, data: unknown[]): void {
    this.#send(this.#guest, { type: PacketType.ACK, nsp: '/', id, data });
  }

  #send(to: WebSocket, packet: Packet): void {
    const [text] = encoder.encode(packet);
    const data = to === this.#guest ? this.#context.vault.withoutTokens(text) : text;
    encodePacket({ type: 'message', data }, false, (frame) => this.#write(to, frame));
  }

  #write(to: WebSocket, frame: string): void {
    to.send(frame, () => this.#pace());
  }

  #pace(): void {
    const isBehind = (socket: WebSocket) => socket.bufferedAmount > MOST_UNSENT;
    const hold = (socket: WebSocket, isHeld: boolean) => (isHeld ? socket.pause() : socket.isPaused && socket.resume());
    hold(this.#daemon, isBehind(this.#guest));
    hold(this.#guest, isBehind(this.#guest) || isBehind(this.#daemon) || this.#pending.size >= MOST_PENDING);
  }
}

/** Opens the daemon's side first, so that a guest whose daemon is down fails to connect, and tries again. */
export async function relaySocket(
  incoming: IncomingMessage,
  guest: Duplex,
  toDaemon: Socket,
  context: FilterContext,
): Promise<void> {
  const { host } = new URL(context.daemonUrl);
  const daemon = new WebSocket(`ws://${host}/socket.io/?EIO=4&transport=websocket`, {
    createConnection: () => toDaemon,
    perMessageDeflate: false,
  });
  const giveUp = () => daemon.terminate();
  guest.once('close', giveUp);
  // Its first packet may come with the handshake.
  await once(
    daemon.on('error', passOver("the daemon's socket")).once('open', () => daemon.pause()),
    'open',
  );
  server.handleUpgrade(incoming, guest, Buffer.alloc(0), (accepted) => {
    guest.off('close', giveUp);
    new Relay(accepted, daemon, context);
    daemon.resume();
  });
}
