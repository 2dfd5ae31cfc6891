import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Waits for a condition that raises no event. The limit is only there to end a failing test. */
export async function until(what, condition, limitMs = 60_000) {
  const begun = Date.now();
  // Some conditions read all of /proc, so a long wait looks less often.
  for (; Date.now() < begun + limitMs; await sleep(Math.min(20 + (Date.now() - begun) / 10, 200))) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`timed out waiting until ${what}`);
}

/** Resolves once a running subprocess has printed `marker`. */
export function printed(subprocess, marker, stream = 'stdout') {
  return new Promise((resolve, reject) => {
    let seen = '';
    subprocess[stream].on('data', (chunk) => {
      seen += chunk;
      if (seen.includes(marker)) resolve(seen);
    });
    subprocess.then(({ stderr }) => reject(new Error(`it ended without printing "${marker}": ${stderr}`)));
  });
}

/** The live processes whose arguments or environment contain `text`. */
export function processesMentioning(text) {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name) && Number(name) !== process.pid)
    .flatMap((pid) => {
      try {
        const [argv, env] = ['cmdline', 'environ'].map((file) => readFileSync(`/proc/${pid}/${file}`, 'utf8'));
        return (argv + env).includes(text) ? { pid: Number(pid), argv: argv.replaceAll('\0', ' ') } : [];
      } catch {
        return [];
      }
    });
}

export function watchdogsMentioning(text) {
  return processesMentioning(text).filter(({ argv }) => argv.includes('watchdog.cjs'));
}
