import { Transform } from 'node:stream';
import { parseJson } from '../base/json.ts';
import { STATUS_MARK, type Status } from '../guest/job.ts';

const MARK = Buffer.from(STATUS_MARK);
const LONGEST_STATUS = 8192;

/** Takes the guest launcher's status lines out of stderr, and passes every other byte on as it is. */
export function statusFilter(onStatus: (status: Status) => void): Transform {
  let held: Buffer = Buffer.alloc(0);
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const data = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      let passed = 0;
      let end = data.length;
      for (let at = data.indexOf(MARK[0] ?? 0); at >= 0; at = data.indexOf(MARK[0] ?? 0, Math.max(at + 1, passed))) {
        const seen = data.subarray(at, at + MARK.length);
        if (!seen.equals(MARK.subarray(0, seen.length))) continue;
        const lineEnd = data.indexOf('\n', at);
        if (lineEnd < 0 && data.length - at < LONGEST_STATUS) {
          end = at;
          break;
        }
        const status = lineEnd < 0 ? undefined : parseJson(data.toString('utf8', at + MARK.length, lineEnd));
        if (typeof status !== 'object' || status === null) continue;
        if (at > passed) this.push(data.subarray(passed, at));
        passed = lineEnd + 1;
        onStatus(status as Status);
      }
      held = data.subarray(end);
      done(null, end > passed ? data.subarray(passed, end) : undefined);
    },
    flush: (done) => done(null, held.length > 0 ? held : undefined),
  });
}
