import { createServer } from 'node:net';
import { listen } from '../stand-ins/daemon.js';
import { median, withWorlds } from './support.js';

const MIB = 1024 * 1024;
const RUNS = 7;

/** Sends that many MiB to an echo server while it reads them back, and prints the seconds that it took. */
const client = (port, size) => `node -e '
  const socket = net.connect(${port}, "localhost"), block = Buffer.alloc(${MIB}), start = performance.now();
  stream.Readable.from(Array(${size}).fill(block)).pipe(socket).resume();
  socket.on("end", () => console.log(socket.bytesRead, (performance.now() - start) / 1000))'`;

async function transfer(world, port, size) {
  const report = 'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))';
  const payload = world.payload({ script: client(port, size) });
  const { stdout, stderr } = await world.launch(payload, ['--allow', `localhost:${port}`], {
    nodeArgs: ['--import', report],
  });
  const [bytes, seconds] = stdout.split(' ').map(Number);
  if (bytes !== size * MIB) throw new Error(`${bytes} bytes came back: ${stderr}`);
  return { rate: size / seconds, peakMb: Number(stderr.split('\n').at(-1)) / 1024 };
}

export function measure() {
  return withWorlds(async (makeWorld, t) => {
    const world = await makeWorld();
    const port = await listen(
      t,
      createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)),
    );
    await world.inGuest('true');
    const runs = [];
    while (runs.length < RUNS) runs.push(await transfer(world, port, 256));
    const small = { rate: median(runs.map(({ rate }) => rate)), peakMb: median(runs.map(({ peakMb }) => peakMb)) };
    const large = await transfer(world, port, 1024);
    return [
      {
        measure: '256 MiB through the gate, up and down at once',
        target: 'at least 100 MiB/s each way',
        result: `${small.rate.toFixed(0)} MiB/s`,
        ok: small.rate >= 100,
      },
      {
        measure: "the launcher's peak RSS at 1 GiB, against that",
        target: 'at most 1.2x',
        result: `${large.peakMb.toFixed(0)} MB against ${small.peakMb.toFixed(0)} MB`,
        ok: large.peakMb <= 1.2 * small.peakMb,
      },
    ];
  });
}
