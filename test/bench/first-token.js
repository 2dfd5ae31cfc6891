import { join } from 'node:path';
import { execa } from 'execa';
import { strictChat } from '../stand-ins/strict-chat.js';
import { startUsai } from '../stand-ins/usai.js';
import { KEY, write } from '../support/world.js';
import { median, withWorlds } from './support.js';

const TARGET_MS = 5;

/** Sends a conversation of 50 KB 300 times on one connection, and prints the time until each answer's first word. */
const CLIENT = `const [url, key] = process.argv.slice(2);
const messages = Array.from({ length: 51 }, (_, n) => ({ role: n % 2 ? 'assistant' : 'user', content: 'word '.repeat(200) }));
const body = JSON.stringify({ model: 'scripted', max_tokens: 100, stream: true, messages });
const times = [];
while (times.length < 300) {
  const start = performance.now();
  const reply = await fetch(url, { method: 'POST', headers: { authorization: 'Bearer ' + key }, body });
  let first;
  for await (const chunk of reply.body) if (Buffer.from(chunk).includes('Hello')) first ??= performance.now() - start;
  if (first === undefined) throw new Error('no word came, with status ' + reply.status);
  times.push(first);
}
console.log(JSON.stringify(times));`;

export function measure() {
  return withWorlds(async (makeWorld, t) => {
    const world = await makeWorld({ settings: { 'usai-for': 'claude-code', 'usai-model': 'scripted' } });
    const usai = await startUsai(t, world, KEY, strictChat(() => ({ text: 'Hello there' })).answer);
    const client = write(join(world.worktree, 'client.mjs'), CLIENT);
    const inGuest = [
      'run',
      world.worktree,
      '--',
      'node',
      client,
      'https://api.anthropic.com/v1/messages',
      'agor-sandbox',
    ];
    const [direct, translated] = [
      await execa(process.execPath, [client, `${usai.url}/chat/completions`, KEY], { env: world.env }),
      await world.cli(inGuest, { reject: true }),
    ].map(({ stdout }) => median(JSON.parse(stdout)));
    const added = translated - direct;
    return [
      {
        measure: 'opening TLS and translating, to the first token, against USAi directly',
        target: `under ${TARGET_MS} ms more`,
        result: `${added.toFixed(2)} ms more (${translated.toFixed(2)} ms against ${direct.toFixed(2)} ms)`,
        ok: added < TARGET_MS,
      },
    ];
  });
}
