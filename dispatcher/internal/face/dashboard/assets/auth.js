// @ts-check
// Stores the user's token, and says what a role is allowed to see.

const storageKey = "berth.token";

/** Returns the saved token, or "" if there is none. */
export function savedToken() {
  return sessionStorage.getItem(storageKey) ?? localStorage.getItem(storageKey) ?? "";
}

/**
 * @param {string} token
 * @param {{persistent: boolean}} options A persistent token is kept after the tab closes.
 */
export function saveToken(token, { persistent }) {
  const storage = persistent ? localStorage : sessionStorage;
  storage.setItem(storageKey, token);
}

export function forgetToken() {
  sessionStorage.removeItem(storageKey);
  localStorage.removeItem(storageKey);
}

/**
 * Reports whether the caller has one of the roles. An admin has them all.
 * The pages use this only to hide what would fail. The dispatcher checks every request itself.
 * @param {Api.Caller} caller
 * @param {string[]} roles
 */
export function hasRole(caller, ...roles) {
  return caller.role === "admin" || roles.includes(caller.role);
}
