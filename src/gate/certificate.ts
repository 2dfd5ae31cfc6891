import { dirname, join } from 'node:path';
import { makePrivateDir, writeAtomic } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { withLock } from '../base/lock.ts';
import { tryReadJson } from '../base/record.ts';
import * as z from '../base/zod.ts';

const schema = z.object({ cert: z.string(), key: z.string() });

export type Certificate = z.infer<typeof schema>;

/** Making a certificate loads a large library, so each is kept. */
async function kept(stateDir: string, name: string, make: () => Promise<Certificate>): Promise<Certificate> {
  const file = join(stateDir, 'ca', `${name}.json`);
  const read = () => tryReadJson(file, schema);
  const save = async () => {
    const made = await make();
    makePrivateDir(dirname(file));
    writeAtomic(file, JSON.stringify(made));
    return made;
  };
  return read() ?? withLock(stateDir, 'ca', () => read() ?? save());
}

/** The authority that only guests trust. */
export function authorityOf(stateDir: string): Promise<Certificate> {
  return kept(stateDir, 'authority', async () => (await import('./make-certificate.ts')).makeAuthority());
}

/** What the gate shows to guests in a host's name. One for a name that the guest chose is not kept. */
export async function certificateFor(
  stateDir: string,
  authority: Certificate,
  host: string,
  isNamed: boolean,
): Promise<Certificate> {
  const make = async () => (await import('./make-certificate.ts')).makeCertificate(authority, host);
  return isNamed ? kept(stateDir, digest(authority.cert, host), make) : make();
}
