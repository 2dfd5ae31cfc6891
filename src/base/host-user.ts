import { userInfo } from 'node:os';

/** Whose key files and conversations a box gets. A user with no name, as is common in a container, goes by number. */
export function hostUser(): string {
  try {
    return userInfo().username;
  } catch {
    return String(process.getuid?.());
  }
}
