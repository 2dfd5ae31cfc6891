import { join } from 'node:path';
import { build } from 'esbuild';
import { execa } from 'execa';
import { Server } from 'socket.io';
import { PROJECT } from '../support/world.js';
import { median, withWorlds } from './support.js';

/** An executor that prints the time of each of 2,000 acknowledged calls, of the kind that streams an answer. */
const PINGER = `
  const { daemonUrl, params } = JSON.parse(require('node:fs').readFileSync(0));
  const chunk = { event: 'streaming:chunk', data: { session_id: params.sessionId, chunk: 'word '.repeat(40) } };
  const socket = require('socket.io-client').io(daemonUrl, { transports: ['websocket'] });
  socket.on('connect', async () => {
    const times = [];
    while (times.length < 2000) {
      const start = performance.now();
      const error = await socket.emitWithAck('create', 'messages/streaming', chunk, {});
      if (error) throw new Error(error.message);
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
    new Server(world.daemon.server).on('connection', (socket) =>
      socket.on('create', (...args) => args.at(-1)(null, {})),
    );
    const payload = world.payload();
    const launch = (access) => world.launch(payload, ['--executor', executor, '--daemon-access', access]);
    const [direct, open, filtered] = [
      await execa(process.execPath, [executor], { input: JSON.stringify(payload) }),
      await launch('open'),
      await launch('branch'),
    ].map(({ stdout }) => median(JSON.parse(stdout)));
    const row = (measure, time, base, most) => ({
      measure,
      target: `under ${most} ms more`,
      result: `${(time - base).toFixed(2)} ms more (${time.toFixed(2)} ms against ${base.toFixed(2)} ms)`,
      ok: time - base < most,
    });
    return [
      row('A call from the guest to an open daemon, against direct', open, direct, 0.5),
      row('A call through the daemon filter, against an open daemon', filtered, open, 1.5),
    ];
  });
}
