import { isatty } from 'node:tty';
import { writeAll } from '../../base/output.ts';

const CLEAR_LINE = '\r\x1b[K';

/** On a terminal, shows what is being waited for and for how long. */
export async function withProgress<T>(describe: () => string, work: Promise<T>): Promise<T> {
  if (!isatty(2)) return work;
  const start = Date.now();
  const show = () => writeAll(2, `${CLEAR_LINE}${describe()}, ${Math.round((Date.now() - start) / 1000)} s`);
  const timer = setInterval(show, 500);
  show();
  return work.finally(() => {
    clearInterval(timer);
    writeAll(2, CLEAR_LINE);
  });
}
