import { dirname } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { listDir } from '../base/files.ts';
import type { Settings } from './settings.ts';

const USER = '{user}';

function keyFiles({ usaiKeyFile, secret }: Settings): string[] {
  return [usaiKeyFile ?? '', ...secret.map(({ file }) => file)].filter((file) => file.includes(USER));
}

/** The settings with this user's own key files. */
export function forUser(settings: Settings, user: string): Settings {
  const files = keyFiles(settings);
  if (files.length === 0) return settings;
  if (!/^\w[\w.@+-]*$/.test(user)) {
    throw new Failure(
      Exit.refused,
      `the user's id ${JSON.stringify(user)} cannot be part of a key file's name.`,
      `Take ${USER} out of the setting.`,
    );
  }
  return {
    ...settings,
    usaiKeyFile: settings.usaiKeyFile?.replaceAll(USER, user),
    secret: settings.secret.map((secret) => ({ ...secret, file: secret.file.replaceAll(USER, user) })),
    keyFolders: files.map((file) => dirname(file.slice(0, file.indexOf(USER) + 1))),
  };
}

/** Each user who has a key file, for a command that acts for none of them. */
export function usersWithKeys(settings: Settings): string[] {
  const users = keyFiles(settings).flatMap((file) => {
    const [before = '', after = ''] = file.split(USER);
    const [start, [end = '']] = [before.slice(before.lastIndexOf('/') + 1), after.split('/')];
    const names = listDir(dirname(`${before}x`)).filter((name) => name.startsWith(start) && name.endsWith(end));
    return names
      .map((name) => name.slice(start.length, name.length - end.length))
      .filter((user) => /^\w[\w.@+-]*$/.test(user));
  });
  return [...new Set(users)];
}
