import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';

/** The host as a container sees it, which is not where a server on 127.0.0.1 listens. */
export const HOST_ADDRESS = '127.0.0.3';

/** An entry that names no program opens nothing. */
export function endpointsOf(policy) {
  return Object.values(policy.network_policies).flatMap((entry) => (entry.binaries?.length ? entry.endpoints : []));
}

/** The sandbox's proxy. It opens TLS unless an endpoint says `skip`, which here ends the connection. */
export async function startProxy(socket, policy) {
  const endpoints = endpointsOf(policy);
  const server = createServer((_, response) => response.writeHead(403).end());
  server.on('connect', ({ url }, near) => {
    const endpoint = endpoints.find(
      ({ host, port }) => url === `${host}:${port}` && host === 'host.openshell.internal',
    );
    if (!endpoint) return near.on('error', () => {}).end('HTTP/1.1 403 Forbidden\r\n\r\n');
    const far = connect({ host: HOST_ADDRESS, port: endpoint.port, noDelay: true }, () => {
      near.write('HTTP/1.1 200 OK\r\n\r\n');
      if (endpoint.tls !== 'skip') near.end();
    });
    return pipeline(near, far, near, () => {});
  });
  await once(server.listen(socket), 'listening');
}
