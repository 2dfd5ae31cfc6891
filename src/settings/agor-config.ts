import { join } from 'node:path';
import * as z from 'zod/mini';
import { Exit, errorText, Failure } from '../base/failure.ts';
import { readOperatorFile } from '../base/files.ts';
import { someText } from '../base/json.ts';
import { expandPath, isDirectory } from '../base/paths.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../net/hosts.ts';

export function agorConfigFile(agorHome: string): string {
  return join(agorHome, 'config.yaml');
}

/** `paths.data_home` from Agor's config.yaml, else Agor's home. */
export async function configuredDataHome(agorHome: string, home: string): Promise<string> {
  const file = agorConfigFile(agorHome);
  const text = readOperatorFile("Agor's", file);
  // A daemon keeps running while its config is being edited, so a slip elsewhere in that must stop no command.
  if (!text?.includes('data_home')) return agorHome;
  try {
    const { parseYamlText } = await import('../base/yaml.ts');
    const named = z.object({ paths: z.object({ data_home: someText }) }).safeParse(parseYamlText(text)).data
      ?.paths.data_home;
    return named === undefined ? agorHome : expandPath(named, home, agorHome);
  } catch (error) {
    throw new Failure(Exit.usage, `Agor's ${file} ${errorText(error)}.`, 'Correct it, or pass --data-home.');
  }
}

const daemonSchema = z.object({ daemon: z.object({ port: someText, public_url: someText }) });

/** Where the daemon of this host's Agor listens, as HOST:PORT. There is none if Agor is not set up here. */
export async function configuredDaemon(agorHome: string): Promise<string[]> {
  if (!isDirectory(agorHome)) return [];
  let config: unknown;
  try {
    const text = readOperatorFile("Agor's", agorConfigFile(agorHome));
    config = text && (await import('../base/yaml.ts')).parseYamlText(text);
  } catch {
    // The daemon keeps running while its config is being edited, most likely at its usual port.
  }
  const { port = '3030', public_url: url = '' } = daemonSchema.safeParse(config).data?.daemon ?? {};
  return [`localhost:${port}`, ...(isWebUrl(url) ? [formatHostPort(urlHostPort(url))] : [])];
}
