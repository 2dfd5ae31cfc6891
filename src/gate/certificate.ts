import { dirname, join } from 'node:path';
import * as z from 'zod/mini';
import { makePrivateDir, writeAtomic } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { optionalText, tryReadJson } from '../base/record.ts';
import { withLock } from '../model/lock.ts';

const schema = z.object({ cert: z.string(), key: z.string(), madeFor: optionalText });

export type Certificate = z.infer<typeof schema>;

/* Making a certificate loads a large library, so each is kept. */

function save(file: string, certificate: Certificate): Certificate {
  makePrivateDir(dirname(file));
  writeAtomic(file, JSON.stringify(certificate));
  return certificate;
}

/** The authority that only guests trust. */
export async function authorityOf(stateDir: string): Promise<Certificate> {
  const file = join(stateDir, 'ca', 'authority.json');
  const read = () => tryReadJson(file, schema);
  const make = async () => save(file, await (await import('./make-certificate.ts')).makeAuthority());
  return read() ?? withLock(stateDir, 'ca', () => read() ?? make());
}

/** What the gate shows to guests in a host's name. Hosts share 256 files, since a guest can choose names. */
export async function certificateFor(stateDir: string, authority: Certificate, host: string): Promise<Certificate> {
  const madeFor = digest(authority.cert, host);
  const file = join(stateDir, 'ca', `${madeFor.slice(0, 2)}.json`);
  const kept = tryReadJson(file, schema);
  if (kept?.madeFor === madeFor) return kept;
  const made = await (await import('./make-certificate.ts')).makeCertificate(authority, host);
  return save(file, { ...made, madeFor });
}
