import { existsSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateCa } from '@anthropic-ai/sandbox-runtime/dist/sandbox/mitm-ca.js';
import { makePrivateDir } from '../../base/files.ts';

/** The CA that only guests trust. Making one is slow, so it is kept, and a new year starts a new one. */
export function certificateAuthority(caDir: string): { caCertPath: string; caKeyPath: string } {
  const folder = join(caDir, String(new Date().getUTCFullYear()));
  if (!existsSync(folder)) {
    makePrivateDir(caDir);
    const staged = mkdtempSync(join(caDir, '.new-'));
    const { certPem, keyPem } = generateCa({ cn: 'agor-sandbox guest CA', validityDays: 400 });
    writeFileSync(join(staged, 'cert.pem'), certPem);
    writeFileSync(join(staged, 'key.pem'), keyPem, { mode: 0o600 });
    try {
      renameSync(staged, folder);
    } catch {
      // Another launch made one first.
      rmSync(staged, { recursive: true });
    }
  }
  return { caCertPath: join(folder, 'cert.pem'), caKeyPath: join(folder, 'key.pem') };
}
