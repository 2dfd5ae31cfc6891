import { createServer } from 'node:http';
import { isIPv6 } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { Exit, errorCode, Failure } from '../../base/failure.ts';
import { warn } from '../../base/output.ts';
import { onStopSignal } from '../../base/signals.ts';
import { listen } from '../../net/listen.ts';
import type { BuiltInService, Settings } from '../../settings/settings.ts';
import { makeApp } from './app.ts';
import { addBuilder } from './builder/routes.ts';
import { addProvisioner } from './provisioner/routes.ts';
import { cleanUp } from './scratch.ts';

export interface Order {
  name: BuiltInService;
  port: number;
  address: string;
  token: string;
  settings: Settings;
  /** These two are real paths. */
  workspace?: string;
  deliverTo?: string;
}

async function serveUntilSignal(order: Order): Promise<void> {
  const { name, address, settings } = order;
  const stopped = new Promise(onStopSignal);
  const app = makeApp(name, order.token);
  const jobs =
    name === 'builder' ? await addBuilder(app, settings, order) : addProvisioner(app, settings, order.deliverTo);
  const server = createServer(getRequestListener(app.fetch));
  const port = await listen(server, order.port, address).catch((error) => {
    const what = `the ${name} cannot listen on ${address} at port ${order.port} (${errorCode(error)}).`;
    throw new Failure(Exit.usage, what, 'Choose another --port or --bind-address.');
  });
  warn(`the ${name} listens at http://${isIPv6(address) ? `[${address}]` : address}:${port}`);
  await stopped;
  server.close().closeAllConnections();
  await jobs.cancelAll();
}

export function serve(order: Order): Promise<void> {
  return serveUntilSignal(order).finally(cleanUp);
}
