import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { printed } from '../support/wait.js';
import { makeWorld, write } from '../support/world.js';

const [WARM_UP, ROUNDS, TARGET_MS] = [300, 2000, 2];

/** Answers at once, with what a direct caller needs to know. */
const SERVICE = `const port = Number(process.argv.at(-1));
const answer = JSON.stringify({ port, token: process.env.API_TOKEN });
require('node:http').createServer((_, response) => response.end(answer)).listen(port, '127.0.0.1');`;

async function timed({ url, token, agent }) {
  const began = performance.now();
  const outgoing = request(url, { method: 'POST', agent, headers: { authorization: `Bearer ${token}` } });
  const [response] = await once(outgoing.end('{"tag": "app"}'), 'response');
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode}: ${body}`);
  return { ms: performance.now() - began, body };
}

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];

/** Sends the same request in turn through a running task's gateway and straight to its service, both from the host. */
async function compare(world, agent) {
  const command = [process.execPath, write(join(world.root, 'service.cjs'), SERVICE)];
  const services = write(join(world.root, 'services.json'), JSON.stringify([{ name: 'builder', command }]));
  world.configure({ services, policy: 'restricted' });
  const running = world.inGuest('echo "$BUILDER_URL $API_TOKEN ready"; sleep 600');
  try {
    const [url, token] = (await printed(running, 'ready')).split(' ');
    const through = { url: `${url}/build`, token, agent, times: [] };
    const service = JSON.parse((await timed(through)).body);
    const direct = { url: `http://127.0.0.1:${service.port}/build`, token: service.token, agent, times: [] };
    for (let round = -WARM_UP; round < ROUNDS; round++) {
      for (const way of [through, direct]) {
        const { ms } = await timed(way);
        if (round >= 0) way.times.push(ms);
      }
    }
    return (share) => quantile(through.times, share) - quantile(direct.times, share);
  } finally {
    running.kill();
    await running;
  }
}

export async function measure() {
  const agent = new Agent({ keepAlive: true });
  const undo = [() => agent.destroy()];
  try {
    const added = await compare(await makeWorld({ teardown: (step) => undo.unshift(step) }), agent);
    return [
      {
        measure: 'what the gateway adds to a request, at the median',
        target: `under ${TARGET_MS} ms`,
        result: `${added(0.5).toFixed(2)} ms (${added(0.95).toFixed(2)} ms at the 95th percentile)`,
        ok: added(0.5) < TARGET_MS,
      },
    ];
  } finally {
    for (const step of undo) await step();
  }
}
