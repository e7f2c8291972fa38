#ifdef LIBCRYPTO
unsigned long OpenSSL_version_num(void);
int main(void) { return OpenSSL_version_num() == 0; }
#else
int main(void) { return 0; }
#endif
