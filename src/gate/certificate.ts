import { join } from 'node:path';
import * as z from 'zod/mini';
import { makePrivateDir, readText, writeAtomic } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { parseJson } from '../base/json.ts';
import { withLock } from '../base/lock.ts';

const schema = z.object({ ca: z.string(), cert: z.string(), key: z.string() });

/** A certificate for one host, its key, and the authority that signed it. The authority's own key is not kept. */
export type Certificate = z.infer<typeof schema>;

/** The one that the gate shows to guests in that host's name. Making one loads a large library, so it is kept. */
export async function certificateFor(stateDir: string, host: string): Promise<Certificate> {
  const file = join(stateDir, 'ca', `${digest(host)}.json`);
  const read = () => schema.safeParse(parseJson(readText(file) ?? '')).data;
  const make = async () => {
    const made = await (await import('./make-certificate.ts')).makeCertificate(host);
    makePrivateDir(join(stateDir, 'ca'));
    writeAtomic(file, JSON.stringify(made));
    return made;
  };
  return read() ?? withLock(stateDir, 'ca', () => read() ?? make());
}
