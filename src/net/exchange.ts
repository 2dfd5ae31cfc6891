import type { ClientRequest, IncomingMessage, ServerResponse } from 'node:http';
import { finished, pipeline, Writable } from 'node:stream';
import { passOver } from '../protocol/debug.ts';
import { answerHeaders, passHead } from './http.ts';
import type { AnswerFilter } from './upgrade.ts';

/*
 * A server may answer before it has the whole request, and read on. Many programs look for an answer only once they have
 * sent everything. So the body goes on for as long as the server takes it.
 */

/** Node stops telling a request that there is room again once its answer is whole, so the write itself is waited for. */
function bodyOf(outgoing: ClientRequest): Writable {
  return new Writable({
    write: (chunk, _, done) => void outgoing.write(chunk, (error) => error || done()),
    final: (done) => void outgoing.end(done),
  });
}

function answerTo(outgoing: ClientRequest): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    // Node closes the connection, with no error, when a server switches protocols unasked.
    const hungUp = () => reject(new Error('it switched to another protocol, or hung up'));
    outgoing.on('error', reject).once('close', hungUp);
    outgoing.once('response', (answer) => {
      outgoing.off('close', hungUp);
      resolve(answer);
    });
  });
}

function hasBody({ headers }: IncomingMessage): boolean {
  return 'content-length' in headers || 'transfer-encoding' in headers;
}

/** Sends what is left of the body of `incoming`, and resolves to the answer. */
async function exchange(
  incoming: IncomingMessage,
  outgoing: ClientRequest,
  response: ServerResponse,
): Promise<IncomingMessage> {
  const { socket } = incoming;
  const body = incoming.pipe(bodyOf(outgoing));
  // Node holds the head back until the body begins, and the body may be waiting for the answer.
  setImmediate(() => incoming.complete || outgoing.headersSent || outgoing.write('', 'latin1'));
  const giveUp = () => incoming.complete || outgoing.destroy();
  socket.once('close', giveUp);
  outgoing.once('close', () => {
    socket.off('close', giveUp);
    incoming.unpipe().resume();
  });
  const answer = await answerTo(outgoing);
  if (outgoing.writableEnded) return answer;
  // A server that has refused may neither read nor close. The rest is dropped here, if it is known to have an end.
  if (Number(answer.statusCode) >= 400 && incoming.headers['content-length']) {
    finished(answer, () => outgoing.destroy());
    return answer;
  }
  const { socket: far } = answer;
  if (!outgoing.shouldKeepAlive) {
    // Node would close the connection at the end of the answer.
    outgoing.shouldKeepAlive = true;
    body.once('finish', () => finished(answer, () => far.end()));
  }
  far.once('close', () => finished(response, () => incoming.complete || socket.end(() => socket.destroy())));
  return answer;
}

/** Reading to the end frees the connection for the next request. */
function takeWhole(answer: IncomingMessage): Buffer | undefined {
  const body = answer.read();
  answer.resume();
  return body ?? undefined;
}

/** The one HTTP forwarder: sends a request on as `outgoing`, and streams the answer back. Rejects if none begins. */
export async function forwardHttp(
  incoming: IncomingMessage,
  outgoing: ClientRequest,
  response: ServerResponse,
  filter?: AnswerFilter,
): Promise<void> {
  // A server that is asked to close may not read on, and one that is not may leave its answer without an end.
  outgoing.shouldKeepAlive = response.shouldKeepAlive;
  outgoing.on('error', passOver('a forwarded request'));
  finished(response, (error) => error && outgoing.destroy());
  const answer = await (hasBody(incoming) ? exchange(incoming, outgoing, response) : answerTo(outgoing.end()));
  const headers = answerHeaders(answer);
  passHead(answer, response, filter?.headers(headers) ?? headers, filter?.text(answer.statusMessage ?? ''));
  const streams = filter?.streams(answer) ?? [];
  // For a small answer, a pipeline would cost more than all the rest.
  if (answer.complete && streams.length === 0) response.end(takeWhole(answer));
  else pipeline([answer, ...streams, response], passOver('a forwarded answer'));
}
