import { Exit, errorCode, Failure } from '../base/failure.ts';
import { KIB, readText } from '../base/files.ts';

export function readGitToken(file: string): string {
  let token: string | undefined;
  let trouble: string;
  try {
    token = readText(file, 16 * KIB)?.trim();
    trouble = token === undefined ? 'does not exist' : 'must hold one word';
  } catch (error) {
    trouble = `cannot be read (${errorCode(error)})`;
  }
  if (token && /^\S+$/.test(token)) return token;
  const fix = 'Put the token, or USER:TOKEN, in it, or correct --git-token-file.';
  throw new Failure(Exit.setup, `the git token file ${file} ${trouble}.`, fix);
}
