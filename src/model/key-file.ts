import { Exit, errorCode, Failure } from '../base/failure.ts';
import { KIB, readText } from '../base/files.ts';

/** Reads a key as people save it. acq would keep a trailing CR as part of the key. `name` is a secret's, or else it is USAi's. */
export function readKeyFile(path: string, name?: string): string | Failure {
  const fix = name
    ? 'Save its value there, alone on one line, or correct --secret.'
    : 'Save your USAi API key there, alone on one line, or correct --usai-key-file.';
  const refuse = (why: string) =>
    new Failure(
      Exit.setup,
      `the ${name ? `file of the secret ${name},` : 'USAi key file'} ${path}${name ? ',' : ''} ${why}.`,
      fix,
    );
  let key: string | undefined;
  try {
    key = readText(path, 16 * KIB)?.trim();
  } catch (error) {
    return refuse(`cannot be read (${errorCode(error)})`);
  }
  if (!key) return refuse(key === undefined ? 'does not exist' : 'is empty');
  const isMore = !/^[\x21-\x7e]+$/.test(key) || /^["']/.test(key) || key.startsWith(`${name ?? 'USAI_API_KEY'}=`);
  return isMore ? refuse('holds more than a key') : key;
}
