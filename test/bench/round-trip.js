import { join } from 'node:path';
import { build } from 'esbuild';
import { execa } from 'execa';
import { Server } from 'socket.io';
import { PROJECT } from '../support/world.js';
import { median, withWorlds } from './support.js';

/** An executor that prints the time of each of 2,000 acknowledged messages. */
const PINGER = `
  const { daemonUrl } = JSON.parse(require('node:fs').readFileSync(0));
  const socket = require('socket.io-client').io(daemonUrl, { transports: ['websocket'] });
  socket.on('connect', async () => {
    const times = [];
    while (times.length < 2000) {
      const start = performance.now();
      await socket.emitWithAck('ping', 'x');
      times.push(performance.now() - start);
    }
    console.log(JSON.stringify(times));
    socket.close();
  });`;

export function measure() {
  return withWorlds(async (makeWorld) => {
    const world = await makeWorld();
    const executor = join(world.root, 'agor', 'pinger.cjs');
    await build({
      stdin: { contents: PINGER, resolveDir: PROJECT },
      bundle: true,
      platform: 'node',
      outfile: executor,
      logLevel: 'error',
    });
    new Server(world.daemon.server).on('connection', (socket) => socket.on('ping', (text, done) => done(text)));
    const payload = world.payload();
    const [direct, fromGuest] = [
      await execa(process.execPath, [executor], { input: JSON.stringify(payload) }),
      await world.launch(payload, ['--executor', executor]),
    ].map(({ stdout }) => median(JSON.parse(stdout)));
    const result = `${(fromGuest - direct).toFixed(2)} ms more (${fromGuest.toFixed(2)} ms against ${direct.toFixed(2)} ms)`;
    return [
      {
        measure: 'Socket.IO round trip from the guest, against direct',
        target: 'under 0.5 ms more',
        result,
        ok: fromGuest - direct < 0.5,
      },
    ];
  });
}
