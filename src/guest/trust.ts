import { createHash, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CA_VARIABLES, NODE_CA_VARIABLE, SYSTEM_STORES } from './job.ts';
import { expandHome } from './paths.ts';

function textOf(...files: (string | undefined)[]): string {
  const file = files.find((path) => path && existsSync(path));
  return file ? `${readFileSync(file, 'latin1')}\n` : '';
}

/** Java reads no PEM. Its own format is a list of named certificates, and a digest keyed by a password. */
function javaStore(bundle: string): Buffer {
  const number = (value: number, bytes: number) => Buffer.from(value.toString(16).padStart(bytes * 2, '0'), 'hex');
  const counted = (data: Buffer, bytes: number) => Buffer.concat([number(data.length, bytes), data]);
  const entries = [...bundle.matchAll(/-----BEGIN CERTIFICATE-----([^-]+)-----END/g)].map(([, text = ''], index) =>
    Buffer.concat([
      number(2, 4),
      counted(Buffer.from(`${index}`), 2),
      number(0, 8),
      counted(Buffer.from('X.509'), 2),
      counted(Buffer.from(text, 'base64'), 4),
    ]),
  );
  const store = Buffer.concat([number(0xfeedfeed, 4), number(2, 4), number(entries.length, 4), ...entries]);
  const digest = createHash('sha1')
    .update(Buffer.from('changeit', 'utf16le').swap16())
    .update('Mighty Aphrodite')
    .update(store);
  return Buffer.concat([store, digest.digest()]);
}

/** Adds the gate's authority to what the guest trusts already. Returns the variables that say so. */
export function trustGate(authority: string, env: NodeJS.ProcessEnv): Record<string, string> {
  const folder = expandHome('~/.agor-sandbox/trust');
  mkdirSync(folder, { recursive: true });
  // Another job of this sandbox may be reading it.
  const save = (name: string, content: string | Buffer) => {
    const staged = join(folder, randomUUID());
    writeFileSync(staged, content);
    renameSync(staged, join(folder, name));
    return join(folder, name);
  };
  const bundle = textOf(env.SSL_CERT_FILE, ...SYSTEM_STORES) + authority;
  const all = save('all.pem', bundle);
  return {
    ...Object.fromEntries([...CA_VARIABLES, 'DENO_CERT', 'CARGO_HTTP_CAINFO'].map((name) => [name, all])),
    NODE_EXTRA_CA_CERTS: save('extra.pem', textOf(env.NODE_EXTRA_CA_CERTS, env[NODE_CA_VARIABLE]) + authority),
    JAVA_TOOL_OPTIONS: `-Djavax.net.ssl.trustStore="${save('all.jks', javaStore(bundle))}" ${env.JAVA_TOOL_OPTIONS ?? ''}`,
  };
}
