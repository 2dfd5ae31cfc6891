// The host's end of the guest's network. It dials loopback and nothing else, and resolves no names.
import http from 'node:http';
import net from 'node:net';
import { Duplex } from 'node:stream';
import { reachablePorts } from './ports.js';
import { dial, splice } from './wire.js';

const PORT_HEADER_BYTES = 5;

async function dialHost(spec, port) {
  if (!reachablePorts(spec).includes(port)) throw Object.assign(new Error('blocked by policy'), { status: 403 });
  return dial({ host: '127.0.0.1', port }).catch(() => dial({ host: '::1', port }));
}

const proxiedPort = (authority) => Number(/^host\.docker\.internal:(\d+)$/.exec(authority)?.[1]);

function createProxy(spec) {
  const proxy = http.createServer({ requestTimeout: 0 }, async (request, response) => {
    const refuse = (error) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(error.status ?? 502).end(`${error.message}\n`);
    };
    try {
      const url = new URL(request.url);
      const port = proxiedPort(url.host);
      const socket = await dialHost(spec, port);
      const headers = { ...request.headers, host: `localhost:${port}`, connection: 'close' };
      const path = url.pathname + url.search;
      const upstream = http.request({ method: request.method, path, headers, createConnection: () => socket });
      upstream.on('response', (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
      request.pipe(upstream.on('error', refuse));
    } catch (error) {
      refuse(error);
    }
  });
  return proxy.on('connect', async (request, client, head) => {
    try {
      const host = await dialHost(spec, proxiedPort(request.url));
      client.write('HTTP/1.1 200 Connection established\r\n\r\n');
      host.write(head);
      splice(client, host);
    } catch (error) {
      const status = error.status ?? 502;
      client.end(`HTTP/1.1 ${status} ${http.STATUS_CODES[status]}\r\nContent-Length: 0\r\n\r\n`);
    }
  });
}

async function readPort(client) {
  for (;;) {
    const header = client.read(PORT_HEADER_BYTES);
    if (header) return Number(header);
    await new Promise((resolve) => client.once('readable', resolve));
  }
}

export function createGateway(spec) {
  const proxy = spec.backend === 'sbx' && createProxy(spec);
  return net.createServer({ allowHalfOpen: true }, async (client) => {
    client.on('error', () => {});
    const port = await readPort(client);
    if (proxy) {
      // A wrapper, because the HTTP server would read a socket's handle and miss what is already buffered.
      proxy.emit(
        'connection',
        Duplex.from({ readable: client, writable: client }).on('error', () => {}),
      );
      return;
    }
    dialHost(spec, port).then(
      (host) => {
        // msb reads a stream that is not TLS, and blocks HTTP/2 in it that names no allowed host.
        if (spec.backend === 'msb')
          client.on('data', (chunk) => chunk.includes('PRI * HTTP/2.0') && host.destroy(new Error('blocked')));
        if (spec.dropsPlaceholders)
          client.on('data', (chunk) => chunk.includes('$MSB_') && host.destroy(new Error('dropped')));
        splice(client, host);
      },
      () => client.destroy(),
    );
  });
}
