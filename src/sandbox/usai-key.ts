import { Exit, errorCode, Failure } from '../base/failure.ts';
import { KIB, readText } from '../base/files.ts';

/** Reads a key as people save it. acq would keep a trailing CR as part of the key. */
export function readKeyFile(path: string): string | Failure {
  const fix = 'Save your USAi API key there, alone on one line, or correct --usai-key-file.';
  let text: string | undefined;
  try {
    text = readText(path, 16 * KIB);
  } catch (error) {
    return new Failure(Exit.setup, `the USAi key file ${path} cannot be read (${errorCode(error)}).`, fix);
  }
  if (text === undefined) return new Failure(Exit.setup, `the USAi key file ${path} does not exist.`, fix);
  const key = text.trim();
  if (key === '') return new Failure(Exit.setup, `the USAi key file ${path} is empty.`, fix);
  if (!/^[\x21-\x7e]+$/.test(key) || /^["']|^USAI_API_KEY=/.test(key)) {
    return new Failure(Exit.setup, `the USAi key file ${path} holds more than a key.`, fix);
  }
  return key;
}
