import { createHash, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { CA_VARIABLES, CHROMIUM_POLICY, NODE_CA_VARIABLE, SYSTEM_STORES } from '../protocol/job.ts';
import { expandHome, makeLink } from './paths.ts';

/** Of the first that is a file which can be read. */
function textOf(...files: (string | undefined)[]): string {
  for (const file of files) {
    try {
      if (file && statSync(file).isFile()) return `${readFileSync(file, 'latin1')}\n`;
    } catch {
      // The next may do.
    }
  }
  return '';
}

function certificatesIn(bundle: string): Buffer[] {
  const found = [...bundle.matchAll(/-----BEGIN CERTIFICATE-----([^-]+)-----END/g)];
  return found.map(([, text = '']) => Buffer.from(text, 'base64'));
}

/** Java reads no PEM. Its own format is a list of named certificates, and a digest keyed by a password. */
function javaStore(bundle: string): Buffer {
  const number = (value: number, bytes: number) => Buffer.from(value.toString(16).padStart(bytes * 2, '0'), 'hex');
  const counted = (data: Buffer, bytes: number) => [number(data.length, bytes), data];
  const kind = [number(0, 8), ...counted(Buffer.from('X.509'), 2)];
  const certificates = certificatesIn(bundle);
  const entries = certificates.flatMap((certificate, index) => [
    number(2, 4),
    ...counted(Buffer.from(`${index}`), 2),
    ...kind,
    ...counted(certificate, 4),
  ]);
  const store = Buffer.concat([number(0xfeedfeed, 4), number(2, 4), number(certificates.length, 4), ...entries]);
  const digest = createHash('sha1')
    .update(Buffer.from('changeit', 'utf16le').swap16())
    .update('Mighty Aphrodite')
    .update(store);
  return Buffer.concat([store, digest.digest()]);
}

function saveAs(file: string, content: () => string | Buffer): string {
  if (existsSync(file)) return file;
  const staged = join(dirname(file), randomUUID());
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(staged, content());
  renameSync(staged, file);
  return file;
}

/** A file is named for its certificates, since the jobs of one sandbox may each trust others. */
function save(text: string, extension: string): string {
  const digest = createHash('sha256').update(text, 'latin1').digest('hex');
  return saveAs(expandHome(`~/.agor-sandbox/trust/${digest.slice(0, 16)}.${extension}`), () => text);
}

/** Besides those that the backend sets. */
const MORE_VARIABLES = ['DENO_CERT', 'CARGO_HTTP_CAINFO', 'HTTPLIB2_CA_CERTS', 'PERL_LWP_SSL_CA_FILE'];

/** An npmrc that names a file of authorities makes npm take no notice of NODE_EXTRA_CA_CERTS. */
function trustedByNpm(env: NodeJS.ProcessEnv): string {
  const settings = ['.npmrc', expandHome('~/.npmrc'), join(dirname(dirname(process.execPath)), 'etc', 'npmrc')];
  const named = settings.map((file) => /^\s*cafile\s*=\s*["']?(.+?)["']?\s*$/m.exec(textOf(file))?.[1]);
  return textOf(env.npm_config_cafile, env.NPM_CONFIG_CAFILE, ...named);
}

/** Chromium reads neither the system's store nor a variable, but takes certificates from a policy. */
function tellChromium(bundle: string): void {
  const CACertificates = certificatesIn(bundle).map((certificate) => certificate.toString('base64'));
  const policy = saveAs(expandHome(`~/${CHROMIUM_POLICY.inHome}`), () => JSON.stringify({ CACertificates }));
  for (const path of CHROMIUM_POLICY.places) makeLink({ path, target: policy, isOptional: true });
}

/** For the launcher's own connections. */
export function allTrusted(authorities = ''): string[] {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  return [textOf(SSL_CERT_FILE, ...SYSTEM_STORES), textOf(NODE_EXTRA_CA_CERTS), authorities].filter(Boolean);
}

/** The text of the file that NODE_EXTRA_CA_CERTS is to name. */
export function trustedByNode(authorities: string, env: NodeJS.ProcessEnv): string {
  return textOf(env.NODE_EXTRA_CA_CERTS, env[NODE_CA_VARIABLE]) + authorities;
}

/** Adds authorities to what each kind of program trusts already. Returns the variables that say so. */
export function addTrust(authorities: string, env: NodeJS.ProcessEnv): Record<string, string> {
  const bundle = textOf(env.SSL_CERT_FILE, ...SYSTEM_STORES) + authorities;
  const common = save(bundle, 'pem');
  const java = saveAs(common.replace(/pem$/, 'jks'), () => javaStore(bundle));
  const fileFor = (name: string) => {
    const own = env[name] === env.SSL_CERT_FILE ? '' : textOf(env[name]);
    return own ? save(own + bundle, 'pem') : common;
  };
  const ofNpm = trustedByNpm(env);
  tellChromium(bundle);
  return {
    ...(ofNpm && { npm_config_cafile: save(ofNpm + bundle, 'pem') }),
    ...Object.fromEntries([...CA_VARIABLES, ...MORE_VARIABLES].map((name) => [name, fileFor(name)])),
    // Where it is built with GnuTLS, wget reads none of those.
    SYSTEM_WGETRC: save(`${textOf(env.SYSTEM_WGETRC, '/etc/wgetrc')}ca_certificate = ${common}\n`, 'wgetrc'),
    NODE_EXTRA_CA_CERTS: save(trustedByNode(authorities, env), 'pem'),
    JAVA_TOOL_OPTIONS: `-Djavax.net.ssl.trustStore="${java}" ${env.JAVA_TOOL_OPTIONS ?? ''}`.trimEnd(),
  };
}
