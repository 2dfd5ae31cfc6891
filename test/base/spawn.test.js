import t from 'tap';
import { importSource } from '../support/source.js';
import { until } from '../support/wait.js';

const { start } = await importSource('base/spawn.ts');

t.test('what a program writes to its channel is kept until somebody reads it', async (t) => {
  const channel = t.captureFn(() => {});
  const child = await start(['/bin/sh', '-c', 'echo early >&5; read _ <&5'], { env: {}, channel });
  const [socket] = channel.calls[0].args;
  await until('it has written', () => socket.bytesRead > 0);
  await new Promise(setImmediate);
  t.equal(String(socket.read()), 'early\n');
  socket.write('\n');
  t.equal(await child.exited, 0);
});
