// Stands in for agor-executor as it starts: it reads its payload, applies the variables, and only then loads its tool.
import { json } from 'node:stream/consumers';

const payload = await json(process.stdin);
const askedAt = Date.now();
Object.assign(process.env, payload.env);
const { run } = await import('./tool.js');
if (payload.params.rare) await import('./rare.js');
run(payload, askedAt);
