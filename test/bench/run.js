// npm run bench [-- NAME...]: prints each speed target beside what this host measures, and exits 1 if one is missed.
import { cpus } from 'node:os';

const ALL = ['startup', 'upkeep', 'launch', 'round-trip', 'throughput', 'memory', 'box', 'gateway'];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : ALL;

// It adds about 50 ms to every start of Node.
delete process.env.NODE_EXTRA_CA_CERTS;
console.log(`Node ${process.versions.node} on ${cpus().length} x ${cpus()[0].model}\n`);
console.log('| Measure | Target | Result | Met |\n| --- | --- | --- | --- |');
for (const name of chosen) {
  for (const { measure, target, result, ok } of await (await import(`./${name}.js`)).measure()) {
    console.log(`| ${measure} | ${target} | ${result} | ${ok ? 'yes' : 'NO'} |`);
    if (!ok) process.exitCode = 1;
  }
}
