Das Bellen dieses Baumes ist sehr sanft .
Der Bus hält vor dem Rathaus .
Bitte kehren Sie das Formular bis Freitag zurück .
Der Tee ist still zu heiß .
Der Maler lebte zehn Jahre in Paris .
Das Muttermal grub den ganzen Rasenmäher um .
Ich kann meine Brille finden .
Der Garten ist im Sommer voller Rosen .
Er läuft die Pflanze in Bremen .
Die Fähre verlässt um halb sechs .
Die Kinder bauten einen Schneemann .
Der Hof wies den Reiz zurück .
Wir bestellten drei Pizzen und einen Salat .
Das Büro öffnet um acht .
Berechnen Sie den Akku vor dem erste Gebrauch .
Das Tal ist berühmt für ihren Wein .
