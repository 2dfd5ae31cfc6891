import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { listDir, MIB, readText } from '../base/files.ts';
import { CA_VARIABLES, SYSTEM_STORES } from '../protocol/job.ts';

/** The certificates that the host trusts, by its store and its variables. */
export function hostCertificates(): string[] {
  const named = [...CA_VARIABLES, 'NODE_EXTRA_CA_CERTS'].map((name) => process.env[name]);
  const folders = (process.env.SSL_CERT_DIR ?? '').split(':').filter(Boolean);
  const inFolders = folders.flatMap((folder) => listDir(folder).map((name) => join(folder, name)));
  return certificatesIn([SYSTEM_STORES.find(existsSync), ...named, ...inFolders]);
}

/** A private key in the same file stays out. */
export function certificatesIn(files: (string | undefined)[]): string[] {
  const texts = [...new Set(files)].map((file) => {
    try {
      return (file && readText(file, 8 * MIB)) ?? '';
    } catch {
      // The host's own programs go on without an unreadable one too.
      return '';
    }
  });
  return [...new Set(texts.join('\n').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g))];
}

/** A tool's own file is often the system's store, with one certificate added or none. */
export function notOfHost(files: string[]): string[] {
  const known = new Set(hostCertificates());
  return certificatesIn(files).filter((certificate) => !known.has(certificate));
}

/** Node has most of them built in, and reads each extra one at every start. */
export function notBuiltIn(certificates: string[]): string[] {
  const compact = (text: string) => text.replace(/\s/g, '');
  const builtIn = new Set(rootCertificates.map(compact));
  return certificates.filter((certificate) => !builtIn.has(compact(certificate)));
}
