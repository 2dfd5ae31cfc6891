import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/** Listens on loopback until the test ends, and returns the port. */
export async function listen(t, server, host = '127.0.0.1', port = 0) {
  await once(server.listen(port, host), 'listening');
  t.teardown(() => {
    server.closeAllConnections?.();
    server.close();
  });
  return server.address().port;
}

/** The REST side of Agor's daemon. It records every request, and answers by `routes`, or a GET from `rows`. */
export async function startDaemon(t, host = '127.0.0.1') {
  const rows = { '/health': { status: 'ok' }, '/messages': { total: 3 } };
  const requests = [];
  const routes = {};
  const server = createServer(async (request, response) => {
    const { method, headers } = request;
    const path = request.url.split('?')[0];
    const seen = { method, path, headers, body: await text(request) };
    requests.push(seen);
    if (routes[`${method} ${path}`]) return routes[`${method} ${path}`](seen, response);
    const row = method === 'GET' ? rows[path] : {};
    return response.writeHead(row ? 200 : 404).end(JSON.stringify(row ?? { name: 'NotFound' }));
  });
  const port = await listen(t, server, host);
  const sent = (method, prefix) =>
    requests.filter((request) => request.method === method && request.path.startsWith(prefix));
  /** The texts that were added to the conversation. */
  const told = () => sent('POST', '/messages').map(({ body }) => JSON.parse(body).content);
  return { server, port, url: `http://localhost:${port}`, rows, routes, requests, sent, told };
}
