// npm run bench [-- NAME...]: prints each speed target beside what this host measures, and exits 1 if one is missed.
import { report } from './support.js';

const ALL = [
  'startup',
  'upkeep',
  'launch',
  'round-trip',
  'throughput',
  'memory',
  'floods',
  'box',
  'gateway',
  'first-token',
];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : ALL;

// It adds about 50 ms to every start of Node.
delete process.env.NODE_EXTRA_CA_CERTS;
await report(chosen.map((name) => async () => (await import(`./${name}.js`)).measure()));
