"""Makes a handler an HTTPS proxy that answers for every host itself, with FOLDER/server.pem and server.key."""

import ssl


class AnswersTunnels:
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self.server.folder / "server.pem", self.server.folder / "server.key")
        try:
            self.request = tls.wrap_socket(self.connection, server_side=True)
            self.setup()
            self.handle()
            self.request.unwrap()
        except OSError:
            pass  # the client has gone
