import {
  createServer,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestListener,
  type Server,
  type ServerResponse,
} from 'node:http';

/* Passing HTTP on so that neither end can tell, as the gate does and a guest's own proxy port. */

export const HEADER_LIMIT = { maxHeaderSize: 64 * 1024 };

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect)$/i;

const UNREADABLE =
  'agor-sandbox: the gate cannot read this request. Use a standard method, write what is not ASCII in a URL as %XX, ' +
  'and keep the headers under 64 KiB.';

/** Node would close as soon as the answer is out, and a program that is still sending would miss it. */
function closeOnlyOnceRead(incoming: IncomingMessage): void {
  const { socket, httpVersion } = incoming;
  const end = () => void socket.end();
  // In HTTP/1.0 it may be this that ends the answer.
  socket.destroySoon = () => (incoming.complete || httpVersion === '1.0' ? end() : incoming.once('end', end));
}

/** At the end of an answer Node drops a body that it has not yet been asked for more of, even one that is being piped. */
function keepBody(incoming: IncomingMessage, response: ServerResponse): void {
  incoming.read(0);
  response.once('finish', () => incoming.listenerCount('data') > 0 || incoming.resume());
}

/** What the requests that were sent ahead may hold together. Each counts for its headers and for its objects. */
const AHEAD = { mostBytes: 24 * 1024 * 1024, bytesEach: 4096 };
let bytesAhead = 0;

/** Node hands over at once every request that a program sends ahead, and each would get a connection of its own. */
function inTurn(handle: RequestListener): RequestListener {
  return (incoming, response) => {
    if (response.socket) return handle(incoming, response);
    const { socket } = incoming;
    const bytes = AHEAD.bytesEach + String(incoming.url).length + incoming.rawHeaders.join('').length;
    if (socket.destroyed || bytesAhead + bytes > AHEAD.mostBytes) return void socket.destroy();
    bytesAhead += bytes;
    const release = () => {
      bytesAhead -= bytes;
      incoming.off('close', release);
      response.off('socket', start);
    };
    const start = () => {
      release();
      handle(incoming, response);
    };
    incoming.once('close', release);
    response.once('socket', start);
  };
}

/** It never ends an idle connection, since a request may be on its way at that moment. */
export function createRelayServer(handle: RequestListener, options = {}): Server {
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0, ...HEADER_LIMIT, ...options }, inTurn(handle));
  server.prependListener('request', closeOnlyOnceRead).prependListener('request', keepBody);
  // A program may send any number of requests ahead on one connection, and each listens for its end.
  server.on('connection', (socket) => socket.setMaxListeners(0));
  return server.on('clientError', ({ code }: NodeJS.ErrnoException, socket) => {
    if (!code?.startsWith('HPE_') || !socket.writable) return void socket.destroy();
    socket.end(`HTTP/1.1 400 ${UNREADABLE}\r\nConnection: close\r\n\r\n${UNREADABLE}\n`, () => socket.destroy());
  });
}

/** The parts of a request's URL, as they were written. One that is not whole has only a path. */
export function splitUrl({ url = '' }: IncomingMessage): { isTls: boolean; authority?: string; path: string } {
  const [, secure, authority, rest = ''] = /^(?:http|ws)(s?):\/\/([^/?#]+)(.*)$/is.exec(url) ?? [];
  if (authority === undefined) return { isTls: false, path: url };
  return { isTls: Boolean(secure), authority, path: rest.startsWith('/') ? rest : `/${rest}` };
}

export function endToEnd<Value>(headers: NodeJS.Dict<Value>): NodeJS.Dict<Value> {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

/** A header that came twice stays two. The body is framed anew. */
export function answerHeaders(answer: IncomingMessage): NodeJS.Dict<string[]> {
  const { 'transfer-encoding': _, ...headers } = endToEnd(answer.headersDistinct);
  return headers;
}

/** Names `headers` as `message` did. Some programs go by the case, though they should not. */
export function spelledAs({ rawHeaders }: IncomingMessage, headers: OutgoingHttpHeaders): OutgoingHttpHeaders {
  const names = rawHeaders.filter((_, at) => at % 2 === 0);
  const spellings = new Map(names.map((name) => [name.toLowerCase(), name]));
  // Node rewrites a Content-Disposition that comes after the length, and then refuses it unless it is ASCII.
  const { 'content-length': length, ...rest } = headers;
  const ordered = Object.entries(length === undefined ? rest : { ...rest, 'content-length': length });
  return Object.fromEntries(ordered.map(([name, value]) => [spellings.get(name) ?? name, value]));
}

/**
 * Sends an answer's status and `headers` at once, since its body may be slow to begin. An answer that came in one piece
 * goes on in one: a program that closes with a piece unread resets its connection, and loses the end of its upload.
 */
export function passHead(
  answer: IncomingMessage,
  response: ServerResponse,
  headers: OutgoingHttpHeaders,
  reason = answer.statusMessage,
): void {
  response.writeHead(answer.statusCode ?? 502, reason, spelledAs(answer, headers));
  // flushHeaders() would encode each byte that is not ASCII a second time.
  if (!answer.complete) response.write('', 'latin1');
}
